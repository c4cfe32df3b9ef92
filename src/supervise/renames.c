#include "supervise/renames.h"

#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/walk.h"
#include "report/why/why.h"
#include "store/draft/lift.h"

struct lift {
    const struct identity *identity;
    int parent, listener;
    const char *name;
    uint64_t call;
};

bool is_rename(int number)
{
#ifdef SYS_rename
    if (number == SYS_rename)
        return true;
#endif
    return number == SYS_renameat || number == SYS_renameat2;
}

/* The kernel then makes the call itself, with the command's own rights. */
static bool lift_and_answer(void *data, struct error *error)
{
    const struct lift *lift = data;
    /* Root must write as the user that the sandbox knows. */
    setfsgid(lift->identity->host_gid);
    setfsuid(lift->identity->host_uid);
    lift_directory(lift->parent, lift->name);
    struct seccomp_notif_resp answer = {lift->call, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    return ioctl(lift->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0 ||
           fail_errno(error, "answer a rename");
}

/* The path within the workspace, or NULL. Most have no link on the way, and one call can tell. */
static const char *locate(const struct plan *plan, int root, struct arena *arena, const char *path)
{
    const char *clean = path_clean(arena, path);
    scoped_fd parent = open_beneath(root, path_parent(arena, clean) + 1, O_PATH | O_DIRECTORY, 0);
    if (parent < 0 || strstr(path, "/.."))
        clean = walk_in_root(arena, root, path, false).path;
    return path_below(clean, plan->workspace_dest);
}

/* The directory that holds `path`, if that is on the overlay and the host has a directory there. */
static int open_if_stuck(const struct plan *plan, int root, struct arena *arena, const char *path)
{
    struct stat host, top, parent, entry;
    if (!path || !*path || lstat(path_join(arena, plan->workspace, path), &host) < 0 ||
        !S_ISDIR(host.st_mode))
        return -1;
    scoped_fd workspace = open_beneath(root, plan->workspace_dest + 1, O_PATH | O_DIRECTORY, 0);
    scoped_fd dir =
        open_beneath(root, path_parent(arena, path_join(arena, plan->workspace_dest, path)) + 1,
                     O_PATH | O_DIRECTORY, 0);
    return fstat(workspace, &top) == 0 && fstat(dir, &parent) == 0 && top.st_dev == parent.st_dev &&
                   fstatat(dir, path_name(path), &entry, AT_SYMLINK_NOFOLLOW) == 0 &&
                   S_ISDIR(entry.st_mode)
               ? fd_take(&dir)
               : -1;
}

bool renames_are_busy(const struct renames *renames)
{
    return renames->helper.pid && !helper_has_ended(&renames->helper);
}

/* The command can change the paths after this look. It gains nothing: a lift changes no content. */
bool renames_observe(struct renames *renames, int root, int listener,
                     const struct seccomp_notif *call)
{
    const struct plan *plan = renames->plan;
    scoped_arena arena = {0};
    attempt_list ends = why_decode(&arena, call);
    const char *to = ends.count == 2 ? locate(plan, root, &arena, ends.items[1].path) : NULL;
    if (!to)
        return false;
    prepare_renames_to(renames->prepared, to);

    const char *from = locate(plan, root, &arena, ends.items[0].path);
    scoped_fd parent = open_if_stuck(plan, root, &arena, from);
    if (parent < 0)
        return false;
    renames_finish(renames);
    struct lift lift = {&plan->identity, parent, listener, path_name(from), call->id};
    const int fds[] = {parent, listener};
    struct helper_task task = {"the move of a directory", lift_and_answer, &lift, .fds = fds,
                               COUNT(fds)};
    struct error ignored;
    return helper_start(&renames->helper, &task, &ignored);
}

void renames_finish(struct renames *renames)
{
    struct error ignored;
    if (renames->helper.pid)
        helper_wait(&renames->helper, &ignored);
}
