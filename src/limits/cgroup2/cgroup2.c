/* A cgroup v2 leaf for each sandbox. Init is born in it, so nothing ever runs outside. */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "limits/cgroup2/parent.h"
#include "limits/leaf.h"
#include "limits/mechanisms.h"
#include "spec/units.h"

struct cgroup2 {
    struct parent parent;
    struct leaf leaf;
    int memory_events;
    bool memory_is_callers; /* the caller's own limit is lower than the one asked for */
};

void cgroup2_predict(struct limits *limits)
{
    struct error ignored;
    struct parent parent;
    bool found = parent_find(&parent, limits->arena, &ignored);
    for (enum limit limit = 0; found && limit < LIMIT_COUNT; limit++)
        if (is_left(limits, limit) && cgroup_offers(parent.dir, controller_of(limit)))
            limits->by[limit] = BY_CGROUP2;
    fd_close(&parent.dir);
}

/* With `only_systemd` it does nothing, and succeeds, unless systemd has to be asked. */
bool cgroup2_prepare(bool only_systemd, struct error *error)
{
    scoped_arena scratch = {0};
    struct parent parent;
    bool found = parent_find(&parent, &scratch, error);
    bool is_ready = (only_systemd && !(found && parent.kind == PARENT_SCOPE)) ||
                    (found && parent_prepare(&parent, &scratch, error));
    fd_close(&parent.dir);
    if (!found && parent.advice)
        fail_hint(error, "%s", parent.advice);
    return is_ready;
}

static void explain_missing(struct limits *limits, const struct parent *parent,
                            const char *controller, struct error *error)
{
    if (errno != ENOENT && errno != EACCES) {
        fail_errno(error, "switch on the %s controller of cgroup v2", controller);
    } else if (geteuid() == 0 || !cgroup_offers(parent->dir, "pids")) {
        fail(error, "the caller's cgroup has no %s controller", controller);
    } else {
        fail(error, "the %s controller is not delegated", controller);
        limits->advice = "set Delegate=cpu memory pids under [Service] with "
                         "`sudo systemctl edit user@.service`, and log in again";
    }
}

/* Takes each limit whose controller can be had, and lowers its bound. False if there is none. */
static bool take_limits(struct limits *limits, struct parent *parent, struct error *error)
{
    static const enum bound bound_of[LIMIT_COUNT] = {
        [LIMIT_MEMORY] = BOUND_MEMORY, [LIMIT_PIDS] = BOUND_PIDS, [LIMIT_CPUS] = BOUND_CPU};
    bool took_any = false;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!is_left(limits, limit))
            continue;
        if (!parent_enable(parent, controller_of(limit))) {
            explain_missing(limits, parent, controller_of(limit), error);
            continue;
        }
        uint64_t scale = limit == LIMIT_CPUS ? 1000 : 1;
        bounds_lower(&parent->bounds, bound_of[limit], limits->amount[limit] * scale);
        limits->by[limit] = BY_CGROUP2;
        took_any = true;
    }
    return took_any;
}

static bool host_has_swap(void)
{
    struct sysinfo host;
    return sysinfo(&host) < 0 || host.totalswap > 0;
}

/* Makes the memory limit a wall: no way round it through swap, and no survivor when it is hit. */
static bool seal_memory(int leaf, bool kills_alone, struct error *error)
{
    if (!set_number(leaf, "memory.swap.max", 0, error)) {
        if (error->code != ENOENT)
            return false;
        if (host_has_swap())
            return fail(error, "this kernel cannot keep a cgroup out of swap; boot it with "
                               "swapaccount=1, or use --limits-by watch");
    }
    return kills_alone || set_number(leaf, "memory.oom.group", 1, error);
}

bool cgroup2_open(struct limits *limits, struct error *error)
{
    struct cgroup2 *cgroup = arena_alloc(limits->arena, sizeof *cgroup);
    struct parent *parent = &cgroup->parent;
    if (!parent_find(parent, limits->arena, error) ||
        !parent_prepare(parent, limits->arena, error) || !take_limits(limits, parent, error) ||
        !leaf_make(&cgroup->leaf, parent->dir, error)) {
        /* No other mechanism has been asked yet, so every limit is left for them. */
        memset(limits->by, BY_NOTHING, sizeof limits->by);
        if (parent->advice)
            limits->advice = parent->advice;
        fd_close(&parent->dir);
        return true;
    }

    limits->cgroup2 = cgroup;
    int leaf = limits->birth_cgroup = cgroup->leaf.dir;
    cgroup->memory_events = -1;
    cgroup->memory_is_callers = parent->bounds.most[BOUND_MEMORY] < limits->amount[LIMIT_MEMORY];
    if (parent->bounds.most[BOUND_CPU] != UNLIMITED && !keep_cpu_controller(leaf))
        return fail_errno(error, "keep the cpu controller");
    return bounds_write(&parent->bounds, leaf, error) &&
           (limits->by[LIMIT_MEMORY] != BY_CGROUP2 ||
            seal_memory(leaf, limits->kills_alone, error));
}

/* With nsdelegate, the root of a cgroup namespace cannot be changed from within. */
bool limits_resist_nesting(void)
{
    scoped_arena arena = {0};
    const char *mounts = read_file(&arena, AT_FDCWD, "/proc/self/mounts", 16 * MIB, NULL);
    const char *line = mounts ? strstr(mounts, " " CGROUP2_ROOT " cgroup2 ") : NULL;
    return line && has_word(arena_strndup(&arena, line, strcspn(line, "\n")), "nsdelegate");
}

bool limits_forbid_children(const struct limits *limits, struct error *error)
{
    return !limits->cgroup2 || set_number(limits->birth_cgroup, "cgroup.max.descendants", 0, error);
}

void cgroup2_attach(struct limits *limits)
{
    leaf_sweep(&limits->cgroup2->leaf);
}

/* The file signals a change with POLLPRI, which epoll turns into the supervisor's POLLIN. */
static int subscribe_to_oom(struct cgroup2 *cgroup)
{
    fd_close(&cgroup->memory_events);
    cgroup->memory_events = openat(cgroup->leaf.dir, "memory.events", O_RDONLY | O_CLOEXEC);
    scoped_fd epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event change = {.events = EPOLLPRI};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, cgroup->memory_events, &change) < 0 ? -1
                                                                               : fd_take(&epoll);
}

static bool tells_of_oom(const char *events)
{
    return text_field(events, "oom") || text_field(events, "oom_kill");
}

/*
 * Mostly the kernel ends the sandbox by itself. It spares processes that inherited an
 * oom_score_adj of -1000, though, and those would hang at the limit.
 */
bool cgroup2_exceeded(struct limits *limits)
{
    if (limits->event_fd < 0)
        limits->event_fd = subscribe_to_oom(limits->cgroup2);
    limits->next_event = limits->event_fd < 0 ? clock_now() + 20 * MILLISECOND : NEVER;

    /* Reading the file also clears its signal. */
    char events[256] = "";
    if (pread(limits->cgroup2->memory_events, events, sizeof events - 1, 0) <= 0)
        return false;
    limits->kills = limits->kills_alone ? text_field(events, "oom_kill") : 0;
    return tells_of_oom(events);
}

void cgroup2_usage(struct limits *limits, struct limit_usage *usage)
{
    int leaf = limits->cgroup2->leaf.dir;
    usage->cpu_seconds = (double)leaf_read(leaf, "cpu.stat", "usage_usec") / 1e6;
    if (limits->by[LIMIT_PIDS] == BY_CGROUP2)
        usage->forks_refused = leaf_read(leaf, "pids.events", "max");
    if (limits->by[LIMIT_MEMORY] != BY_CGROUP2)
        return;

    char events[256];
    read_setting(leaf, "memory.events", events, sizeof events);
    usage->out_of_memory = tells_of_oom(events);
    /* "oom" counts only the times that the leaf's own limit was reached. */
    usage->outer_memory =
        usage->out_of_memory && (limits->cgroup2->memory_is_callers || !text_field(events, "oom"));
    usage->peak_memory = leaf_read(leaf, "memory.peak", NULL); /* since Linux 5.19 */
}

void cgroup2_close(struct cgroup2 *cgroup)
{
    fd_close(&cgroup->memory_events);
    leaf_remove(&cgroup->leaf);
    fd_close(&cgroup->parent.dir);
}
