/*
 * A cgroup that holds a process cannot give controllers to children, so a leaf lies beside the
 * caller's cgroup, outside its limits. The ceiling is what has to be set again over there.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define CGROUP2_ROOT "/sys/fs/cgroup"

/* systemd's word for it too. */
#define UNLIMITED UINT64_MAX

enum bound { BOUND_MEMORY, BOUND_MEMORY_HIGH, BOUND_SWAP, BOUND_PIDS, BOUND_CPU, BOUND_COUNT };

/* In bytes, processes, and microseconds of cpu time for each second. */
struct ceiling {
    uint64_t most[BOUND_COUNT];
};

struct ceiling ceiling_none(void);

static inline void ceiling_lower(struct ceiling *ceiling, enum bound bound, uint64_t value)
{
    if (value < ceiling->most[bound])
        ceiling->most[bound] = value;
}

/* Lowers the ceiling to the limits of one cgroup. Fails if it has one that cannot be copied. */
bool ceiling_read(struct ceiling *ceiling, int cgroup, struct error *error);

/* Sets on `cgroup` every bound that is not UNLIMITED. */
bool ceiling_write(const struct ceiling *ceiling, int cgroup, struct error *error);

const char *bound_controller(enum bound bound);

/* The name of a bound among the properties of a systemd unit. */
const char *bound_property(enum bound bound);
