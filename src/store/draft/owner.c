#include "store/draft/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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

struct outcome {
    bool done;
    struct error error;
};

bool owner_do(bool (*job)(void *context, struct error *error), void *context, struct error *error)
{
    if (job(context, error))
        return true;
    if (error->code != EACCES || geteuid() == 0)
        return false;

    struct outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return false;
    outcome->error = *error;
    pid_t child = fork();
    if (child == 0) {
        outcome->done = owner_assume(&outcome->error) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
                        job(context, &outcome->error);
        _exit(0);
    }
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));

    bool done = outcome->done;
    *error = outcome->error;
    munmap(outcome, sizeof *outcome);
    return done;
}
