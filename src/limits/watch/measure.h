/* What a sandbox holds, measured from outside through its /proc and its scratch mounts. */
#pragma once

#include "limits/mechanism.h"

/* Memory is what the kernel cannot drop and read back: pages of files on disk do not count. */
struct census {
    uint64_t tasks;    /* processes and threads, init included */
    uint64_t at_most;  /* bytes, with a shared page counted for each process that maps it */
    uint64_t at_least; /* bytes of the largest process alone, and of the scratch mounts */
};

/* Costs the same whatever the processes' size. False if /proc cannot be listed. */
bool census_take(const struct inside *inside, struct census *census);

/*
 * The memory with each shared page counted once, for which the kernel walks every page table. It
 * takes no more trouble than is needed to tell whether the answer is above `limit`.
 */
uint64_t census_weigh(const struct inside *inside, uint64_t limit);
