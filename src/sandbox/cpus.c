#include "sandbox/cpus.h"

void cpus_pin(struct cpus *cpus)
{
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof cpus->all, &cpus->all) < 0)
        return;
    cpu_set_t here = {0};
    CPU_SET((size_t)cpu, &here);
    CPU_XOR(&cpus->others, &cpus->all, &here);
    cpus->is_pinned = CPU_COUNT(&cpus->all) > 1 && sched_setaffinity(0, sizeof here, &here) == 0;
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
