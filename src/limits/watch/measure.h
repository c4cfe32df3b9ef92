/* What a sandbox holds, measured from outside through its /proc and its scratch mounts. */
#pragma once

#include "limits/mechanisms.h"

/* Memory is what the kernel cannot drop and read back: pages of files on disk do not count. */
struct sample {
    uint64_t tasks;    /* processes and threads, init included */
    uint64_t at_most;  /* bytes, with a shared page counted for each process that maps it */
    uint64_t at_least; /* bytes of the largest process alone, and of the scratch mounts */
};

/* Reads counters only, so its cost does not grow with memory. False if /proc cannot be listed. */
bool measure_roughly(const struct inside *inside, struct sample *sample);

/*
 * The memory with each shared page counted once, for which the kernel walks every page table. It
 * takes no more trouble than is needed to tell whether the answer is above `limit`.
 */
uint64_t measure_exactly(const struct inside *inside, uint64_t limit);
