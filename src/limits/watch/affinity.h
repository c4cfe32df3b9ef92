/* A cpu limit as a mask of whole cores. The filter keeps the command from widening it. */
#pragma once

#include <sched.h>
#include <stdint.h>

#include "base/error.h"

/* As many as a kernel can be built for. */
enum { MAX_CPUS = 8192 };

struct affinity {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
};

/* Keeps `count` neighbouring cpus of the mask, from its `first` one on and wrapping around. */
void affinity_narrow(struct affinity *affinity, uint64_t count, uint64_t first);

/* Chooses among the caller's own cpus, others for each run. A fraction is rounded up. */
bool affinity_choose(struct affinity *affinity, uint64_t millicpus, struct error *error);

bool affinity_apply(const struct affinity *affinity, struct error *error);
