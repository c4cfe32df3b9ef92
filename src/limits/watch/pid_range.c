#include "limits/watch/pid_range.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "limits/leaf.h"
#include "limits/mechanisms.h"

#define PID_MAX "/proc/sys/kernel/pid_max"
#define LAST_PID "/proc/sys/kernel/ns_last_pid"

/* Once it is past this number, the kernel wraps around to it and never gives a lower one. */
enum { FIRST_PID = 300 };

/* The kernel takes no pid_max below this many for each cpu. */
enum { PIDS_PER_CPU = 8 };

/* Init has number 1, outside the range. */
static uint64_t range_end(uint64_t tasks)
{
    return MIN(FIRST_PID + tasks - 1, MAX_PIDS);
}

int pid_range_open(uint64_t tasks)
{
    /* Before 6.14 there is one pid_max, and a write from any namespace changes the host's. */
    if (!kernel_is_at_least(6, 14) || tasks < 2 || access(PID_MAX, W_OK) < 0 ||
        access(LAST_PID, W_OK) < 0 ||
        range_end(tasks) < PIDS_PER_CPU * (uint64_t)sysconf(_SC_NPROCESSORS_CONF))
        return -1;
    return open(PID_MAX, O_PATH | O_CLOEXEC);
}

bool pid_range_narrow(int outer, uint64_t tasks, struct error *error)
{
    /* Writing the host's pid_max would harm the host, so the version number is not enough proof. */
    scoped_fd inner = open(PID_MAX, O_WRONLY | O_CLOEXEC);
    struct stat ours, theirs;
    if (inner < 0 || fstat(inner, &ours) < 0 || fstat(outer, &theirs) < 0)
        return fail_errno(error, "open the sandbox's pid_max");
    if (ours.st_dev != theirs.st_dev || ours.st_ino == theirs.st_ino)
        return fail(error, "the sandbox has no pid_max of its own, so root needs --pids none");

    if (dprintf(inner, "%" PRIu64, range_end(tasks)) < 0)
        return fail_errno(error, "limit the sandbox's process ids");
    return set_number(AT_FDCWD, LAST_PID, FIRST_PID, error);
}
