/*
 * The interface behind which cgroup v2, cgroup v1 and watch stand. Each is offered, in that order,
 * the limits that no better one has taken.
 */
#pragma once

#include "limits/limits.h"

/* The kernel has no more process ids than this. */
enum { MAX_PIDS = 1 << 22 };

/* In bytes, processes (hutch's own included) and thousandths of a cpu. 0 is not asked for. */
struct demand {
    uint64_t of[LIMIT_COUNT];
};

/* One keeper's part in one sandbox. It starts with BY_NOTHING, -1 and NEVER. */
struct hold {
    struct arena *arena;
    void *state;
    enum mechanism by[LIMIT_COUNT];
    int birth_cgroup;

    /* When to call `exceeded`. Only the keeper of the memory limit may have a descriptor. */
    int event_fd;
    int64_t next_check;
};

/* What limits_attach was given. It stays valid until `close`. */
struct inside {
    int proc;
    const int *scratch;
    size_t scratch_count;
    bool no_init; /* PID 1 is the command */
};

/* Each function does its share of its namesake in limits.h. All but the first two may be NULL. */
struct keeper {
    /* Sets `by` for the limits that `open` would take, and leaves the others alone. */
    void (*predict)(const struct demand *demand, enum mechanism by[LIMIT_COUNT]);

    /*
     * Sets `hold->by` for the limits that it takes. What this host does not offer is no failure:
     * the answer is true, and `error` says why a limit was left. False stops the run.
     */
    bool (*open)(struct hold *hold, const struct demand *demand, struct error *error);

    /* These are called only if `open` took a limit. */
    bool (*enter)(const struct hold *hold, bool born_inside, struct error *error);
    bool (*confine)(const struct hold *hold, struct error *error);
    void (*attach)(struct hold *hold, const struct inside *inside);
    bool (*exceeded)(struct hold *hold);
    void (*usage)(struct hold *hold, bool thorough, struct limit_usage *usage);

    /* Called if `open` set `state`, whatever it answered. */
    void (*close)(struct hold *hold);
};

extern const struct keeper cgroup2_keeper, cgroup1_keeper, watch_keeper;
