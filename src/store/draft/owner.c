#include "store/draft/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"

bool owner_assume(struct error *error)
{
    scoped_arena arena = {0};
    const char *users = arena_printf(&arena, "%u %u 1", geteuid(), geteuid());
    const char *groups = arena_printf(&arena, "%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER) < 0 || !write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") ||
        !write_setting(AT_FDCWD, "/proc/self/uid_map", users) ||
        !write_setting(AT_FDCWD, "/proc/self/gid_map", groups))
        return fail_errno(error, "make a user namespace to reach the draft's closed files");
    return true;
}

static bool work_as_owner(void *data, struct error *error)
{
    const struct helper_task *task = data;
    return owner_assume(error) && task->function(task->data, error);
}

bool owner_do(const struct helper_task *task, struct error *error)
{
    if (task->function(task->data, error))
        return true;
    struct helper_task again = *task;
    again.function = work_as_owner;
    again.data = (void *)task;
    return error->code == EACCES && geteuid() != 0 && helper_run(&again, error);
}
