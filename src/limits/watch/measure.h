/* What a sandbox holds, measured from outside through its /proc and its scratch mounts. */
#pragma once

#include "limits/watch/ipc.h"

/*
 * Memory is what the kernel cannot drop and read back: pages of files on disk do not count. Objects
 * hold it whether or not a process maps them: scratch files, memfds, and all that ipc.h measures.
 */
struct sample {
    uint64_t tasks;    /* processes and threads, init included */
    uint64_t at_most;  /* bytes, with a shared page counted for each process that maps it */
    uint64_t at_least; /* bytes of the largest process alone, and of the objects */
};

/* What one measurement of the objects leaves for the next. Starts as zero. */
struct gauge {
    struct ipc ipc;
    uint64_t memfds;       /* their bytes, when they were last counted */
    uint64_t hosts_shared; /* and the whole host's shared memory and swap at that time */
};

/*
 * Reads counters only, so its cost does not grow with memory. With no gauge it leaves the objects
 * out. False if /proc cannot be listed.
 */
bool measure_roughly(struct gauge *gauge, const struct inside *inside, struct sample *sample);

/*
 * The memory with each shared page counted once, for which the kernel walks every page table. It
 * takes no more trouble than is needed to tell whether the answer is above `limit`.
 */
uint64_t measure_exactly(struct gauge *gauge, const struct inside *inside, uint64_t limit);
