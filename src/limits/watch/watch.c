/* Limits with no cgroup: an rlimit for processes, a mask for cpus, and samples of the memory. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "limits/watch/affinity.h"
#include "limits/watch/pid_range.h"
#include "limits/watch/sampler.h"

#define USUAL_PAUSE (250 * MILLISECOND)

/* Where samples are all that stands in the way of a fork loop. */
#define WARY_PAUSE (10 * MILLISECOND)

struct watch {
    struct inside inside;
    struct sampler sampler;
    struct affinity *affinity;
    uint64_t tasks;
    int outer_pid_max;
    uint64_t times_full; /* how often a census found no room for another process */
};

/*
 * RLIMIT_NPROC does not bind the host's root, whatever number a user namespace gives it. /proc
 * belongs to that same user, so its owner tells.
 */
static bool is_exempt(void)
{
    struct stat proc;
    return stat("/proc", &proc) < 0 || proc.st_uid == getuid();
}

static void predict(const struct demand *demand, enum mechanism by[LIMIT_COUNT])
{
    if (demand->of[LIMIT_MEMORY])
        by[LIMIT_MEMORY] = BY_WATCH;
    if (demand->of[LIMIT_PIDS])
        by[LIMIT_PIDS] = is_exempt() ? BY_WATCH : BY_RLIMIT;
    if (demand->of[LIMIT_CPUS])
        by[LIMIT_CPUS] = BY_AFFINITY;
}

static bool open_watch(struct hold *hold, const struct demand *demand, struct error *error)
{
    predict(demand, hold->by);
    struct watch *watch = hold->state = arena_alloc(hold->arena, sizeof *watch);
    watch->inside.proc = -1;
    watch->sampler.limit = demand->of[LIMIT_MEMORY];
    watch->tasks = demand->of[LIMIT_PIDS];
    watch->outer_pid_max = hold->by[LIMIT_PIDS] == BY_WATCH ? pid_range_open(watch->tasks) : -1;
    if (!hold->by[LIMIT_CPUS])
        return true;
    watch->affinity = arena_alloc(hold->arena, sizeof *watch->affinity);
    return affinity_choose(watch->affinity, demand->of[LIMIT_CPUS], error);
}

static bool enter(const struct hold *hold, bool born_inside, struct error *error)
{
    (void)born_inside;
    const struct watch *watch = hold->state;
    return watch->outer_pid_max < 0 || pid_range_narrow(watch->outer_pid_max, watch->tasks, error);
}

/* The kernel counts for each user namespace, so the caller's other processes take none of it. */
static bool limit_tasks(uint64_t tasks, struct error *error)
{
    struct rlimit limit = {tasks, tasks};
    if (setrlimit(RLIMIT_NPROC, &limit) == 0)
        return true;

    int cause = errno;
    if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_max <= tasks)
        return true;
    errno = cause;
    return fail_errno(error, "limit the number of processes");
}

static bool confine(const struct hold *hold, struct error *error)
{
    const struct watch *watch = hold->state;
    return (!watch->tasks || limit_tasks(watch->tasks, error)) &&
           (!watch->affinity || affinity_apply(watch->affinity, error));
}

static bool forks_are_unchecked(const struct hold *hold)
{
    const struct watch *watch = hold->state;
    return hold->by[LIMIT_PIDS] == BY_WATCH && watch->outer_pid_max < 0;
}

static void schedule(struct hold *hold)
{
    const struct watch *watch = hold->state;
    int64_t longest = forks_are_unchecked(hold) ? WARY_PAUSE : USUAL_PAUSE;
    hold->next_check = clock_now() + sampler_pause(&watch->sampler, longest);
}

static void attach(struct hold *hold, const struct inside *inside)
{
    struct watch *watch = hold->state;
    watch->inside = *inside;
    if (hold->by[LIMIT_MEMORY] || hold->by[LIMIT_PIDS])
        schedule(hold);
}

/* A fork loop outruns whoever kills its processes one by one, but not the death of its init. */
static void end_if_crowded(const struct watch *watch)
{
    /* A census takes time, and may count both a process and the one that took its place. */
    struct census again;
    if (watch->sampler.last.tasks <= watch->tasks || !census_take(&watch->inside, &again) ||
        again.tasks <= watch->tasks)
        return;
    scoped_fd init = openat(watch->inside.proc, "1", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    sys_pidfd_send_signal(init, SIGKILL);
}

static bool exceeded(struct hold *hold)
{
    struct watch *watch = hold->state;
    if (clock_now() < hold->next_check)
        return false;

    bool over = sampler_check(&watch->sampler, &watch->inside);
    if (watch->tasks && watch->sampler.last.tasks >= watch->tasks)
        watch->times_full++;
    if (forks_are_unchecked(hold))
        end_if_crowded(watch);
    schedule(hold);
    return over;
}

static void usage(struct hold *hold, bool thorough, struct limit_usage *usage)
{
    (void)thorough;
    const struct watch *watch = hold->state;
    if (hold->by[LIMIT_MEMORY])
        usage->peak_memory = watch->sampler.peak;

    /* The kernel keeps no count of these refusals. A full house is the evidence that there is. */
    if (hold->by[LIMIT_PIDS])
        usage->forks_refused = watch->times_full;
}

static void close_watch(struct hold *hold)
{
    struct watch *watch = hold->state;
    fd_close(&watch->outer_pid_max);
}

const struct keeper watch_keeper = {
    .predict = predict,
    .open = open_watch,
    .enter = enter,
    .confine = confine,
    .attach = attach,
    .exceeded = exceeded,
    .usage = usage,
    .close = close_watch,
};
