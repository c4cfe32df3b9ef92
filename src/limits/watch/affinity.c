#include "limits/watch/affinity.h"

#include "base/clock.h"

void affinity_narrow(struct affinity *affinity, uint64_t count, uint64_t first)
{
    uint64_t allowed = (uint64_t)CPU_COUNT_S(sizeof affinity->mask, affinity->mask);
    for (uint64_t cpu = 0, rank = 0; rank < allowed; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof affinity->mask, affinity->mask))
            continue;
        if ((rank + allowed - first % allowed) % allowed >= count)
            CPU_CLR_S(cpu, sizeof affinity->mask, affinity->mask);
        rank++;
    }
}

bool affinity_choose(struct affinity *affinity, uint64_t millicpus, struct error *error)
{
    if (sched_getaffinity(0, sizeof affinity->mask, affinity->mask) < 0)
        return fail_errno(error, "find the cpus that hutch may use");

    /* Sandboxes that all took the first cpus would crowd there and leave the others idle. */
    affinity_narrow(affinity, (millicpus + 999) / 1000, (uint64_t)clock_now() / 1000);
    return true;
}

bool affinity_apply(const struct affinity *affinity, struct error *error)
{
    return sched_setaffinity(0, sizeof affinity->mask, affinity->mask) == 0 ||
           fail_errno(error, "bind the command to its cpus");
}
