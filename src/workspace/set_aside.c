/* Renaming what a command has planted, without following anything that it has planted. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "workspace/check.h"

const char link_in_git_data[] = "git would act on it (a link in git's data)";

bool is_in_writable_mount(struct check *check, const char *path)
{
    if (!check->writable.count)
        each (mount, &check->plan->mounts)
            if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE && mount->source)
                table_add(check->arena, &check->writable, mount->source);
    return table_get_above(&check->writable, path) != NULL;
}

/* A plan with a draft has no mount that leads around it. */
bool is_drafted(const struct check *check, const char *path)
{
    const struct plan *plan = check->plan;
    return plan->workspace && (plan->spec->draft || plan->spec->discard) &&
           path_within(path, plan->workspace);
}

bool open_up(struct arena *arena, int dir)
{
    struct stat status;
    return fstat(dir, &status) == 0 &&
           chmod(arena_printf(arena, "/proc/self/fd/%d", dir), status.st_mode | S_IRWXU) == 0;
}

static int rename_to_new(int dir, const char *name, const char *new_name)
{
    int done = renameat2(dir, name, dir, new_name, RENAME_NOREPLACE);
    if (done == 0 || errno != EINVAL)
        return done;
    errno = EEXIST; /* NFS lacks the flag */
    return stamp_at(dir, new_name).inode ? -1 : renameat(dir, name, dir, new_name);
}

static void rename_entry(struct check *check, int dir, const char *path, const char *danger)
{
    const char *name = path_name(path);
    /* No branch has a "~" in its name, so git cannot come to use a link as that branch's log. */
    const char *suffix = danger == link_in_git_data ? SET_ASIDE_LINK : ".set-aside";
    const char *first = arena_printf(check->arena, "%.200s%s", name, suffix);
    const char *new_name = first;
    int done;
    if (faccessat(dir, ".", W_OK | X_OK, 0) < 0)
        open_up(check->arena, dir);
    for (unsigned number = 2; (done = rename_to_new(dir, name, new_name)) < 0 && errno == EEXIST;
         number++)
        new_name = arena_printf(check->arena, "%s-%u", first, number);
    if (done == 0)
        result_note(check->result,
                    "Set aside %s as %s: it appeared during the run, and %s. If it is yours, "
                    "rename it back.",
                    path, new_name, danger);
    else if (errno != ENOENT)
        result_note(
            check->result,
            "Remove %s before you go on: it appeared during the run, %s, and it cannot be set "
            "aside: %s.",
            path, danger, strerror(errno));
}

void set_aside(struct check *check, const char *path, const char *danger)
{
    struct stat status;
    if (is_drafted(check, path) ||
        (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR)))
        return;

    scoped_fd dir = open("/", O_PATH | O_CLOEXEC);
    const char *reached = "/";
    string_list names = text_split(check->arena, path, "/");
    each (name, &names) {
        reached = path_join(check->arena, reached, *name);
        scoped_fd next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno == EACCES && open_up(check->arena, dir))
            next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno != ENOENT && errno != ENOTDIR)
            result_note(check->result, "Cannot check that %s has not appeared: %s.", path,
                        strerror(errno));
        if (next < 0 || fstat(next, &status) < 0)
            return;
        if (S_ISLNK(status.st_mode) || same(reached, path)) {
            rename_entry(check, dir, reached, danger);
            return;
        }
        fd_close(&dir);
        dir = fd_take(&next);
    }
}
