#include "limits/limits.h"

#include <errno.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "limits/mechanisms.h"

static struct limits new_limits(struct arena *arena, const struct limit_values *wanted,
                                unsigned own_processes)
{
    return (struct limits){
        .arena = arena,
        .amount[LIMIT_MEMORY] = wanted->memory,
        .amount[LIMIT_PIDS] = wanted->pids ? wanted->pids + own_processes : 0,
        .amount[LIMIT_CPUS] = wanted->millicpus,
        .own_processes = own_processes,
        .kills_alone = wanted->kills_alone,
        .birth_cgroup = -1,
        .event_fd = -1,
        .next_event = NEVER,
        .next_sample = NEVER,
        .next_disk_check = NEVER,
    };
}

/* The first limit that no mechanism has taken yet, or LIMIT_COUNT. */
static enum limit first_left(const struct limits *limits)
{
    enum limit limit = 0;
    while (limit < LIMIT_COUNT && !is_left(limits, limit))
        limit++;
    return limit;
}

static bool any_left(const struct limits *limits)
{
    return first_left(limits) < LIMIT_COUNT;
}

/* Completes an error that says why a limit is left. */
static bool fail_without_cgroup(const struct limits *limits, struct error *error)
{
    fail_within(error, "no cgroup can hold --%s", limit_name(first_left(limits)));
    if (limits->advice)
        fail_hint(error, "%s", limits->advice);
    return fail_hint(error, "--limits-by auto does without one");
}

void limits_predict(const struct limit_values *wanted, enum mechanism by[LIMIT_COUNT])
{
    scoped_arena scratch = {0};
    struct limits limits = new_limits(&scratch, wanted, 1);
    if (wanted->by != LIMITS_WATCH && any_left(&limits))
        cgroup2_predict(&limits);
    if (wanted->by != LIMITS_WATCH && any_left(&limits))
        cgroup1_predict(&limits);
    if (wanted->by != LIMITS_CGROUP)
        watch_predict(&limits);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        by[limit] = limits.by[limit];
}

bool limits_prepare(struct limit_values *wanted, struct error *error)
{
    struct limits limits = new_limits(NULL, wanted, 1);
    if (wanted->by == LIMITS_WATCH || !any_left(&limits) || cgroup2_prepare(true, error))
        return true;
    if (wanted->by == LIMITS_CGROUP)
        return fail_without_cgroup(&limits, error);
    wanted->by = LIMITS_WATCH;
    return true;
}

bool limits_enter_scope(struct error *error)
{
    if (cgroup2_prepare(false, error))
        return true;
    enum mechanism by[LIMIT_COUNT];
    limits_predict(&(struct limit_values){.memory = UINT32_MAX}, by);
    return error->code == ENOENT && by[LIMIT_MEMORY] == BY_CGROUP1;
}

/* If a limit is left, `error` has the reason of the best version that this host has at all. */
static bool open_cgroups(struct limits *limits, struct error *error)
{
    if (any_left(limits) && !cgroup2_open(limits, error))
        return false;
    if (!any_left(limits))
        return true;

    struct error reason;
    bool opened = cgroup1_open(limits, &reason);
    if (!opened || (any_left(limits) && error->code == ENOENT && reason.code != ENOENT))
        *error = reason;
    return opened;
}

static bool open_mechanisms(struct limits *limits, enum limits_mode mode, struct error *error)
{
    if (mode != LIMITS_WATCH && !open_cgroups(limits, error))
        return false;
    if (!any_left(limits))
        return true;
    return mode == LIMITS_CGROUP ? fail_without_cgroup(limits, error) : watch_open(limits, error);
}

struct limits *limits_open(struct arena *arena, const struct limit_values *wanted,
                           unsigned own_processes, struct error *error)
{
    struct limits *limits = arena_alloc(arena, sizeof *limits);
    *limits = new_limits(arena, wanted, own_processes);
    if (open_mechanisms(limits, wanted->by, error))
        return limits;
    limits_close(limits);
    return NULL;
}

bool limits_try_cgroup(enum limit limit, struct error *error)
{
    static const struct limit_values only[LIMIT_COUNT] = {
        [LIMIT_MEMORY].memory = 1 << 30, [LIMIT_PIDS].pids = 64, [LIMIT_CPUS].millicpus = 1000};
    scoped_arena scratch = {0};
    struct limits limits = new_limits(&scratch, &only[limit], 1);
    bool taken = open_cgroups(&limits, error) && !any_left(&limits);
    limits_close(&limits);
    return taken;
}

enum mechanism limits_mechanism(const struct limits *limits, enum limit limit)
{
    return limits->by[limit];
}

int limits_birth_cgroup(const struct limits *limits)
{
    return limits->birth_cgroup;
}

bool limits_enter(const struct limits *limits, bool born_inside, struct error *error)
{
    if (limits->birth_cgroup >= 0 && !born_inside &&
        !write_setting(limits->birth_cgroup, "cgroup.procs", "0"))
        return fail_errno(error, "enter the sandbox's cgroup");
    return (!limits->cgroup1 || cgroup1_enter(limits->cgroup1, error)) &&
           (!limits->watch || watch_enter(limits->watch, error));
}

bool limits_confine(const struct limits *limits, struct error *error)
{
    return !limits->watch || watch_confine(limits->watch, error);
}

void limits_attach(struct limits *limits, int proc, const int *scratch, size_t scratch_count)
{
    limits->inside = (struct inside){proc, scratch, scratch_count, limits->own_processes == 0};
    if (limits->cgroup2)
        cgroup2_attach(limits);
    if (limits->cgroup1)
        cgroup1_attach(limits);
    if (limits->watch)
        watch_attach(limits);

    /* A short run is over before this, and never pays for subscribing to the kernel's events. */
    if (limits->by[LIMIT_MEMORY] == BY_CGROUP2 || limits->by[LIMIT_MEMORY] == BY_CGROUP1)
        limits->next_event = clock_now() + 10 * MILLISECOND;
}

int limits_event_fd(const struct limits *limits)
{
    return limits->by[LIMIT_MEMORY] == BY_WATCH ? watch_event_fd(limits->watch) : limits->event_fd;
}

int64_t limits_next_check(const struct limits *limits)
{
    return MIN(MIN(limits->next_event, limits->next_sample), limits->next_disk_check);
}

bool limits_exceeded(struct limits *limits)
{
    bool is_over = false;
    if (limits->by[LIMIT_MEMORY] == BY_CGROUP2)
        is_over |= cgroup2_exceeded(limits);
    if (limits->by[LIMIT_MEMORY] == BY_CGROUP1)
        is_over |= cgroup1_exceeded(limits);
    if (limits->by[LIMIT_MEMORY] == BY_WATCH)
        watch_collect(limits->watch);
    if (clock_now() >= limits->next_sample)
        is_over |= watch_exceeded(limits);
    limits->out_of_memory |= is_over && !limits->kills_alone;
    if (clock_now() >= limits->next_disk_check)
        disk_check(limits);
    return limits->out_of_memory || disk_ends(limits->disk_usage);
}

bool limits_killed_one(struct limits *limits)
{
    bool is_news = limits->kills > limits->kills_told;
    limits->kills_told = limits->kills;
    return is_news;
}

/* A cgroup counts the forks that it refuses. The other mechanisms have only this evidence. */
void limits_saw_processes(struct limits *limits, uint64_t processes)
{
    if ((limits->by[LIMIT_PIDS] == BY_RLIMIT || limits->by[LIMIT_PIDS] == BY_WATCH) &&
        processes + limits->own_processes >= limits->amount[LIMIT_PIDS])
        limits->times_full++;
}

struct limit_usage limits_usage(struct limits *limits)
{
    struct limit_usage usage = {.forks_refused = limits->times_full,
                                .peak_memory = limits->sampled_peak};
    if (limits->cgroup2)
        cgroup2_usage(limits, &usage);
    if (limits->cgroup1)
        cgroup1_usage(limits, &usage);
    usage.disk = limits->disk_usage;
    if (limits->kills_alone)
        usage.processes_killed = MAX(limits->kills, usage.out_of_memory);
    usage.out_of_memory = !limits->kills_alone && (usage.out_of_memory || limits->out_of_memory);
    return usage;
}

void limits_close(struct limits *limits)
{
    if (!limits)
        return;
    fd_close(&limits->event_fd);
    if (limits->cgroup2)
        cgroup2_close(limits->cgroup2);
    if (limits->cgroup1)
        cgroup1_close(limits->cgroup1);
    if (limits->watch)
        watch_close(limits->watch);
    if (limits->disk)
        disk_close(limits->disk);
}
