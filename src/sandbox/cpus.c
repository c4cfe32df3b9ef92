#include "sandbox/cpus.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

bool cpus_find(struct cpus *cpus)
{
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof cpus->all, &cpus->all) < 0)
        return false;
    cpus->others = cpus->all;
    CPU_CLR((size_t)cpu, &cpus->others);
    return CPU_COUNT(&cpus->others) > 0;
}

/* The kernel shows "0.20 0.18 0.12 RUNNABLE/80 11206", and counts this process too. */
bool cpus_are_spare(void)
{
    char load[128];
    cpu_set_t all;
    char *slash =
        read_setting(AT_FDCWD, "/proc/loadavg", load, sizeof load) ? strchr(load, '/') : NULL;
    char *space = slash ? memrchr(load, ' ', (size_t)(slash - load)) : NULL;
    return space && sched_getaffinity(0, sizeof all, &all) == 0 &&
           strtol(space, NULL, 10) < CPU_COUNT(&all);
}

void cpus_pin(struct cpus *cpus)
{
    cpu_set_t here;
    if (!cpus_find(cpus))
        return;
    CPU_XOR(&here, &cpus->all, &cpus->others);
    cpus->is_pinned = sched_setaffinity(0, sizeof here, &here) == 0;
}

void cpus_move_aside(const struct cpus *cpus, pid_t pid)
{
    if (cpus->is_pinned)
        sched_setaffinity(pid, sizeof cpus->others, &cpus->others);
}

bool cpus_restore(const struct cpus *cpus, pid_t pid)
{
    return !cpus->is_pinned || sched_setaffinity(pid, sizeof cpus->all, &cpus->all) == 0;
}

void cpus_unpin(struct cpus *cpus)
{
    cpus_restore(cpus, 0);
    cpus->is_pinned = false;
}
