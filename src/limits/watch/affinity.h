/* A cpu limit as a mask of whole cores. The filter keeps the command from widening it. */
#pragma once

#include <sched.h>
#include <stdint.h>

/* As many as a kernel can be built for. */
enum { MAX_CPUS = 8192 };

struct affinity {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
};

/* Keeps `count` neighbouring cpus of the mask, from its `first` one on and wrapping around. */
static inline void affinity_narrow(struct affinity *affinity, uint64_t count, uint64_t first)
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
