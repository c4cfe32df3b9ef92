#include "sandbox/mounts/proc.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "sandbox/mounts/tree.h"

static bool cover(int proc, const char *name, bool mask, struct error *error)
{
    scoped_fd tree = mask ? tree_clone(AT_FDCWD, "/dev/null", MOUNT_DEVICES)
                          : tree_clone(proc, name, MOUNT_NOEXEC);
    return (tree >= 0 && tree_attach(tree, proc, name)) ||
           fail_errno(error, "guard /proc/%s", name);
}

/*
 * Root owns these entries, capabilities or not. It could write to /proc/sys and sysrq-trigger, read
 * what is meant for root alone, and even chmod the rest, for every /proc on the machine.
 */
static bool guard_from_root(int proc, struct arena *arena, struct error *error)
{
    string_list names = {0};
    if (!list_directory(arena, proc, ".", &names))
        return fail_errno(error, "list /proc");
    each (name, &names) {
        struct stat entry;
        if (isdigit((unsigned char)**name))
            continue;
        if (fstatat(proc, *name, &entry, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno(error, "look at /proc/%s", *name);
        bool is_private = S_ISREG(entry.st_mode) && !(entry.st_mode & S_IROTH);
        if (!S_ISLNK(entry.st_mode) && !cover(proc, *name, is_private, error))
            return false;
    }
    return true;
}

bool guard_proc(int proc, const struct plan *plan, struct arena *arena, struct error *error)
{
    if (plan->loosened.no_proc_guards)
        return true;
    struct stat entry;
    if (fstatat(proc, "sys", &entry, 0) < 0)
        return fail_errno(error, "look at /proc/sys");
    if (entry.st_uid == plan->identity.uid && !guard_from_root(proc, arena, error))
        return false;
    /* Uid 0 needs no capability to change the settings of its own namespaces, such as pid_max. */
    if (plan->image && plan->identity.uid == 0 && !cover(proc, "sys", false, error))
        return false;

    /*
     * It lists the caller's keys by name. A kernel without keyrings has no such file. While any
     * entry is covered, the kernel refuses a nested sandbox a /proc of its own.
     */
    return plan->nesting || cover(proc, "keys", true, error) || error->code == ENOENT;
}
