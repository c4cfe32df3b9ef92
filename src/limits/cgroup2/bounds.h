/*
 * The upper bounds that a cgroup sets. A cgroup that holds a process cannot give controllers to
 * children, so a leaf mostly lies beside the caller's cgroup, and has to repeat that one's bounds.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* systemd takes this value for "no bound" too. */
#define UNLIMITED UINT64_MAX

enum bound { BOUND_MEMORY, BOUND_MEMORY_HIGH, BOUND_SWAP, BOUND_PIDS, BOUND_CPU, BOUND_COUNT };

/* In bytes, processes, and microseconds of cpu time for each second. */
struct bounds {
    uint64_t most[BOUND_COUNT];
};

/* What the kernel and systemd call each bound. */
extern const struct bound_names {
    const char *controller, *file, *unit_property;
} bound_names[BOUND_COUNT];

#define NO_BOUNDS ((struct bounds){{[0 ... BOUND_COUNT - 1] = UNLIMITED}})

static inline void bounds_lower(struct bounds *bounds, enum bound bound, uint64_t value)
{
    if (value < bounds->most[bound])
        bounds->most[bound] = value;
}

/* Lowers the bounds to those of one cgroup. Fails if that has a limit which cannot be repeated. */
bool bounds_read(struct bounds *bounds, int cgroup, struct error *error);

/* Sets on `cgroup` every bound that is not UNLIMITED. */
bool bounds_write(const struct bounds *bounds, int cgroup, struct error *error);
