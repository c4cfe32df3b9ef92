#include "limits/limits.h"

#include <errno.h>

#include "base/clock.h"
#include "limits/mechanism.h"

enum { CGROUP2, CGROUP1, WATCH, KEEPER_COUNT };

/* The best comes first. */
static const struct keeper *const keepers[KEEPER_COUNT] = {
    [CGROUP2] = &cgroup2_keeper,
    [CGROUP1] = &cgroup1_keeper,
    [WATCH] = &watch_keeper,
};

struct limits {
    struct hold holds[KEEPER_COUNT];
    uint64_t pids;
    uint64_t times_full;
    bool out_of_memory, no_init;
};

static bool is_allowed(int keeper, enum limits_mode mode)
{
    return mode != (keeper == WATCH ? LIMITS_CGROUP : LIMITS_WATCH);
}

static struct demand demand_for(const struct limit_values *wanted, unsigned own_processes)
{
    return (struct demand){{
        [LIMIT_MEMORY] = wanted->memory,
        [LIMIT_PIDS] = wanted->pids ? wanted->pids + own_processes : 0,
        [LIMIT_CPUS] = wanted->millicpus,
    }};
}

/* The first limit that is still asked for, or LIMIT_COUNT. */
static enum limit first_open(const struct demand *demand)
{
    enum limit limit = 0;
    while (limit < LIMIT_COUNT && !demand->of[limit])
        limit++;
    return limit;
}

static void strike_off(struct demand *demand, const enum mechanism by[LIMIT_COUNT])
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (by[limit] != BY_NOTHING)
            demand->of[limit] = 0;
}

static bool is_held(const struct hold *hold)
{
    return hold->by[LIMIT_MEMORY] || hold->by[LIMIT_PIDS] || hold->by[LIMIT_CPUS];
}

void limits_predict(const struct limit_values *wanted, enum mechanism by[LIMIT_COUNT])
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        by[limit] = BY_NOTHING;

    struct demand demand = demand_for(wanted, 1);
    for (int i = 0; i < KEEPER_COUNT && first_open(&demand) < LIMIT_COUNT; i++) {
        if (is_allowed(i, wanted->by))
            keepers[i]->predict(&demand, by);
        strike_off(&demand, by);
    }
}

static bool open_holds(struct limits *limits, struct demand demand, enum limits_mode mode,
                       struct error *error)
{
    struct error reason = {.code = ENOENT};
    for (int i = 0; i < KEEPER_COUNT && first_open(&demand) < LIMIT_COUNT; i++) {
        if (!is_allowed(i, mode))
            continue;
        fail(error, "this host has no such controller");
        if (!keepers[i]->open(&limits->holds[i], &demand, error))
            return false;
        strike_off(&demand, limits->holds[i].by);

        /* The best mechanism that this host has at all is the one worth mending. */
        if (reason.code == ENOENT && (error->code != ENOENT || !reason.text[0]))
            reason = *error;
    }

    enum limit left = first_open(&demand);
    if (left == LIMIT_COUNT)
        return true;
    *error = reason;
    fail_within(error, "no cgroup can hold --%s", limit_name(left));
    return fail_hint(error, "--limits-by auto does without one");
}

struct limits *limits_open(struct arena *arena, const struct limit_values *wanted,
                           unsigned own_processes, struct error *error)
{
    struct limits *limits = arena_alloc(arena, sizeof *limits);
    limits->no_init = own_processes == 0;
    limits->pids = wanted->pids;
    for (int i = 0; i < KEEPER_COUNT; i++)
        limits->holds[i] =
            (struct hold){.arena = arena, .birth_cgroup = -1, .event_fd = -1, .next_check = NEVER};

    if (open_holds(limits, demand_for(wanted, own_processes), wanted->by, error))
        return limits;
    limits_close(limits);
    return NULL;
}

enum mechanism limits_mechanism(const struct limits *limits, enum limit limit)
{
    for (int i = 0; i < KEEPER_COUNT; i++)
        if (limits->holds[i].by[limit] != BY_NOTHING)
            return limits->holds[i].by[limit];
    return BY_NOTHING;
}

int limits_birth_cgroup(const struct limits *limits)
{
    return limits->holds[CGROUP2].birth_cgroup;
}

bool limits_enter(const struct limits *limits, bool born_inside, struct error *error)
{
    for (int i = 0; i < KEEPER_COUNT; i++) {
        const struct hold *hold = &limits->holds[i];
        if (is_held(hold) && keepers[i]->enter && !keepers[i]->enter(hold, born_inside, error))
            return false;
    }
    return true;
}

bool limits_confine(const struct limits *limits, struct error *error)
{
    for (int i = 0; i < KEEPER_COUNT; i++) {
        const struct hold *hold = &limits->holds[i];
        if (is_held(hold) && keepers[i]->confine && !keepers[i]->confine(hold, error))
            return false;
    }
    return true;
}

void limits_attach(struct limits *limits, int proc, const int *scratch, size_t scratch_count)
{
    struct inside inside = {proc, scratch, scratch_count, limits->no_init};
    for (int i = 0; i < KEEPER_COUNT; i++)
        if (is_held(&limits->holds[i]) && keepers[i]->attach)
            keepers[i]->attach(&limits->holds[i], &inside);
}

int limits_event_fd(const struct limits *limits)
{
    for (int i = 0; i < KEEPER_COUNT; i++)
        if (limits->holds[i].by[LIMIT_MEMORY] != BY_NOTHING)
            return limits->holds[i].event_fd;
    return -1;
}

int64_t limits_next_check(const struct limits *limits)
{
    int64_t next = NEVER;
    for (int i = 0; i < KEEPER_COUNT; i++)
        if (limits->holds[i].next_check < next)
            next = limits->holds[i].next_check;
    return next;
}

bool limits_exceeded(struct limits *limits)
{
    for (int i = 0; i < KEEPER_COUNT; i++) {
        struct hold *hold = &limits->holds[i];
        if (is_held(hold) && keepers[i]->exceeded && keepers[i]->exceeded(hold))
            limits->out_of_memory = true;
    }
    return limits->out_of_memory;
}

/* A cgroup counts the forks that it refuses, and needs no such hint. */
void limits_witness(struct limits *limits, uint64_t processes)
{
    if (limits->holds[WATCH].by[LIMIT_PIDS] != BY_NOTHING && processes >= limits->pids)
        limits->times_full++;
}

struct limit_usage limits_usage(struct limits *limits, bool thorough)
{
    struct limit_usage usage = {0};
    for (int i = 0; i < KEEPER_COUNT; i++)
        if (is_held(&limits->holds[i]) && keepers[i]->usage)
            keepers[i]->usage(&limits->holds[i], thorough, &usage);
    usage.forks_refused += limits->times_full;
    usage.out_of_memory |= limits->out_of_memory;
    return usage;
}

void limits_close(struct limits *limits)
{
    for (int i = 0; limits && i < KEEPER_COUNT; i++) {
        struct hold *hold = &limits->holds[i];
        if (hold->state && keepers[i]->close)
            keepers[i]->close(hold);
        hold->state = NULL;
    }
}
