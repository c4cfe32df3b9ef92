/* Limits with no cgroup: an rlimit for processes, a mask for cpus, and samples of the memory. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "limits/watch/affinity.h"
#include "limits/watch/pid_range.h"
#include "limits/watch/sampler.h"

#define USUAL_PAUSE (250 * MILLISECOND)

/* The pause where nothing but samples stands in the way of a fork loop. */
#define SHORT_PAUSE (10 * MILLISECOND)

struct watch {
    struct sampler sampler;
    struct affinity *affinity; /* NULL unless watch has the cpu limit */
    uint64_t tasks;            /* 0 unless watch has the process limit */
    int outer_pid_max;         /* open if a range of pids holds that limit */
    const char *victim;        /* the process that was last killed alone, until it is gone */
    bool forks_are_unchecked;  /* only samples hold it */
};

/*
 * RLIMIT_NPROC does not bind the host's root, whatever number a user namespace gives it. /proc
 * belongs to that same user, so its owner tells.
 */
static bool is_hosts_root(void)
{
    struct stat proc;
    return stat("/proc", &proc) < 0 || proc.st_uid == getuid();
}

void watch_predict(struct limits *limits)
{
    if (is_left(limits, LIMIT_MEMORY))
        limits->by[LIMIT_MEMORY] = BY_WATCH;
    if (is_left(limits, LIMIT_PIDS))
        limits->by[LIMIT_PIDS] = is_hosts_root() ? BY_WATCH : BY_RLIMIT;
    if (is_left(limits, LIMIT_CPUS))
        limits->by[LIMIT_CPUS] = BY_AFFINITY;
}

bool watch_open(struct limits *limits, struct error *error)
{
    struct watch *watch = limits->watch = arena_alloc(limits->arena, sizeof *watch);
    watch->sampler.limit = is_left(limits, LIMIT_MEMORY) ? limits->amount[LIMIT_MEMORY] : 0;
    watch->tasks = is_left(limits, LIMIT_PIDS) ? limits->amount[LIMIT_PIDS] : 0;
    watch_predict(limits);

    bool is_root = limits->by[LIMIT_PIDS] == BY_WATCH;
    watch->outer_pid_max = is_root ? pid_range_open(watch->tasks) : -1;
    watch->forks_are_unchecked = is_root && watch->outer_pid_max < 0;
    if (limits->by[LIMIT_CPUS] != BY_AFFINITY)
        return true;
    struct affinity *cpus = watch->affinity = arena_alloc(limits->arena, sizeof *cpus);
    if (sched_getaffinity(0, sizeof cpus->mask, cpus->mask) < 0)
        return fail_errno(error, "find the cpus that hutch may use");
    /* Sandboxes that all took the first cpus would crowd there and leave the others idle. */
    affinity_narrow(cpus, howmany(limits->amount[LIMIT_CPUS], 1000), (uint64_t)clock_now() / 1000);
    return true;
}

bool watch_enter(const struct watch *watch, struct error *error)
{
    return watch->outer_pid_max < 0 || pid_range_narrow(watch->outer_pid_max, watch->tasks, error);
}

/* The kernel counts for each user namespace, so the caller's other processes take none of it. */
static bool limit_tasks(uint64_t tasks, struct error *error)
{
    struct rlimit limit = {tasks, tasks};
    if (setrlimit(RLIMIT_NPROC, &limit) == 0)
        return true;

    /* A limit cannot be raised, and one that is already lower will do. */
    int cause = errno;
    if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_max <= tasks)
        return true;
    errno = cause;
    return fail_errno(error, "limit the number of processes");
}

bool watch_confine(const struct watch *watch, struct error *error)
{
    const struct affinity *cpus = watch->affinity;
    if (cpus && sched_setaffinity(0, sizeof cpus->mask, cpus->mask) < 0)
        return fail_errno(error, "bind the command to its cpus");
    return !watch->tasks || limit_tasks(watch->tasks, error);
}

static void schedule_sample(struct limits *limits)
{
    const struct watch *watch = limits->watch;
    int64_t longest = watch->forks_are_unchecked ? SHORT_PAUSE : USUAL_PAUSE;
    limits->next_sample = clock_now() + sampler_pause(&watch->sampler, longest);
}

void watch_attach(struct limits *limits)
{
    if (limits->watch->sampler.limit || limits->watch->tasks)
        schedule_sample(limits);
}

/* A fork loop outruns whoever kills its processes one by one, but not the death of its init. */
static void end_if_too_many(const struct watch *watch, const struct inside *inside)
{
    /* A sample takes time, and may count both a process and the one that took its place. */
    struct sample again;
    if (watch->sampler.last.tasks <= watch->tasks || !measure_roughly(NULL, inside, &again) ||
        again.tasks <= watch->tasks)
        return;
    scoped_fd init = openat(inside->proc, "1", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    sys_pidfd_send_signal(init, SIGKILL);
}

/* Its files are closed only after its memory is freed, which takes a while. */
static bool is_dying(int proc, const char *process)
{
    char status[256];
    return process && read_entry(proc, process, "status", status, sizeof status) &&
           !strstr(status, "\nState:\tZ");
}

/* The kernel chooses in the same way. */
static void kill_largest(struct limits *limits)
{
    scoped_arena arena = {0};
    process_list processes = {0};
    list_processes(&arena, &limits->inside, &processes);
    const char *largest = NULL;
    uint64_t most = 0;
    each (process, &processes) {
        uint64_t size =
            process->private + process->shared + process->page_tables +
            find_nameless(&arena, &limits->inside, &(process_list){process, 1}, 0).in_memory;
        largest = size > most ? process->dir : largest;
        most = MAX(most, size);
    }
    if (!largest)
        return;
    const char *pid = arena_strndup(limits->arena, largest, strcspn(largest, "/"));
    scoped_fd process = openat(limits->inside.proc, pid, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    limits->kills += sys_pidfd_send_signal(process, SIGKILL) == 0;
    limits->watch->victim = pid;
}

int watch_event_fd(const struct watch *watch)
{
    const struct helper *helper = &watch->sampler.gauge.ipc.helper;
    return helper->pid ? helper->fd : -1;
}

void watch_collect(struct watch *watch)
{
    ipc_collect(&watch->sampler.gauge.ipc);
}

bool watch_exceeded(struct limits *limits)
{
    struct watch *watch = limits->watch;
    if (!is_dying(limits->inside.proc, watch->victim))
        watch->victim = NULL;
    bool over = sampler_check(&watch->sampler, &limits->inside);
    if (over && limits->kills_alone && !watch->victim)
        kill_largest(limits);
    limits->sampled_peak = MAX(limits->sampled_peak, watch->sampler.used);
    if (watch->tasks && watch->sampler.last.tasks >= watch->tasks)
        limits->times_full++;
    if (watch->forks_are_unchecked)
        end_if_too_many(watch, &limits->inside);
    schedule_sample(limits);
    return over;
}

void watch_close(struct watch *watch)
{
    ipc_close(&watch->sampler.gauge.ipc);
    fd_close(&watch->outer_pid_max);
}

const struct affinity *limits_affinity(const struct limits *limits)
{
    return limits->watch->affinity;
}
