/* A cgroup v2 leaf for each sandbox. Init is born in it, so nothing ever runs outside. */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "limits/cgroup2/parent.h"
#include "limits/leaf.h"
#include "limits/mechanism.h"

struct cgroup2 {
    struct nest nest;
    struct leaf leaf;
    int memory_events;
    bool memory_is_callers; /* the caller's own limit is lower than the one asked for */
};

static const struct {
    enum bound bound;
    uint64_t scale; /* from the unit of a demand to that of a ceiling */
} bound_of[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = {BOUND_MEMORY, 1},
    [LIMIT_PIDS] = {BOUND_PIDS, 1},
    [LIMIT_CPUS] = {BOUND_CPU, 1000},
};

static const char *controller_of(enum limit limit)
{
    return bound_controller(bound_of[limit].bound);
}

static void predict(const struct demand *demand, enum mechanism by[LIMIT_COUNT])
{
    struct error ignored;
    scoped_nest nest;
    if (!nest_find(&nest, &ignored))
        return;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (demand->of[limit] && nest_offers(&nest, controller_of(limit)))
            by[limit] = BY_CGROUP2;
}

static void explain_missing(const struct nest *nest, const char *controller, struct error *error)
{
    if (errno != ENOENT && errno != EACCES) {
        fail_errno(error, "switch on the %s controller of cgroup v2", controller);
    } else if (geteuid() == 0 || !nest_offers(nest, "pids")) {
        fail(error, "the caller's cgroup has no %s controller", controller);
    } else {
        fail(error,
             "the %s controller is not delegated; set Delegate=cpu memory pids under [Service] "
             "with `sudo systemctl edit user@.service`, and log in again",
             controller);
    }
}

/* Lowers the ceiling to each demand whose controller can be had. False if there is none. */
static bool take_limits(struct hold *hold, const struct demand *demand, struct error *error)
{
    struct nest *nest = &((struct cgroup2 *)hold->state)->nest;
    bool took_any = false;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!demand->of[limit])
            continue;
        if (!nest_enable(nest, controller_of(limit))) {
            explain_missing(nest, controller_of(limit), error);
            continue;
        }
        ceiling_lower(&nest->ceiling, bound_of[limit].bound,
                      demand->of[limit] * bound_of[limit].scale);
        hold->by[limit] = BY_CGROUP2;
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
static bool seal_memory(struct cgroup2 *cgroup, struct error *error)
{
    int leaf = cgroup->leaf.dir;
    if (!write_setting(leaf, "memory.swap.max", "0")) {
        if (errno != ENOENT)
            return fail_errno(error, "set memory.swap.max to 0");
        if (host_has_swap())
            return fail(error, "this kernel cannot keep a cgroup out of swap; boot it with "
                               "swapaccount=1, or use --limits-by watch");
    }
    if (!write_setting(leaf, "memory.oom.group", "1"))
        return fail_errno(error, "set memory.oom.group to 1");
    cgroup->memory_events = openat(leaf, "memory.events", O_RDONLY | O_CLOEXEC);
    return cgroup->memory_events >= 0 || fail_errno(error, "open memory.events");
}

/*
 * systemd takes the cpu controller away from a slice when none of its own units needs it, which
 * would lift the limit in mid-run. The kernel refuses that while a child passes the controller on,
 * and cpu is one that a cgroup may pass on while it holds processes.
 */
static bool pin_cpu(const struct cgroup2 *cgroup, struct error *error)
{
    return cgroup->nest.ceiling.most[BOUND_CPU] == UNLIMITED || nest_pin_cpu(cgroup->leaf.dir) ||
           fail_errno(error, "keep the cpu controller");
}

static bool open_leaf(struct hold *hold, const struct demand *demand, struct error *error)
{
    struct cgroup2 *cgroup = hold->state = arena_alloc(hold->arena, sizeof *cgroup);
    cgroup->leaf.dir = cgroup->memory_events = -1;
    if (!nest_find(&cgroup->nest, error) || !nest_prepare(&cgroup->nest, error) ||
        !take_limits(hold, demand, error))
        return true;

    if (!leaf_make(&cgroup->leaf, cgroup->nest.dir, error)) {
        memset(hold->by, BY_NOTHING, sizeof hold->by);
        return true;
    }
    hold->birth_cgroup = cgroup->leaf.dir;
    cgroup->memory_is_callers = cgroup->nest.ceiling.most[BOUND_MEMORY] < demand->of[LIMIT_MEMORY];
    return pin_cpu(cgroup, error) &&
           ceiling_write(&cgroup->nest.ceiling, cgroup->leaf.dir, error) &&
           (hold->by[LIMIT_MEMORY] != BY_CGROUP2 || seal_memory(cgroup, error));
}

/* The slow way in, for where a filter refuses clone3. */
static bool enter(const struct hold *hold, bool born_inside, struct error *error)
{
    return born_inside || write_setting(hold->birth_cgroup, "cgroup.procs", "0") ||
           fail_errno(error, "enter the sandbox's cgroup");
}

/*
 * Mostly the kernel ends the sandbox by itself. It spares processes that inherited an
 * oom_score_adj of -1000, though, and those would hang at the limit. The file signals with
 * POLLPRI, which epoll turns into the POLLIN that the supervisor waits for.
 */
static void attach(struct hold *hold, const struct inside *inside)
{
    (void)inside;
    struct cgroup2 *cgroup = hold->state;
    if (cgroup->memory_events >= 0) {
        hold->event_fd = epoll_create1(EPOLL_CLOEXEC);
        epoll_ctl(hold->event_fd, EPOLL_CTL_ADD, cgroup->memory_events,
                  &(struct epoll_event){.events = EPOLLPRI});
    }
    leaf_sweep(&cgroup->leaf);
}

/* Reading the file also lowers its signal. */
static bool exceeded(struct hold *hold)
{
    const struct cgroup2 *cgroup = hold->state;
    char text[256] = "";
    return pread(cgroup->memory_events, text, sizeof text - 1, 0) > 0 &&
           (text_field(text, "oom") || text_field(text, "oom_kill"));
}

static uint64_t read_count(int leaf, const char *file, const char *key)
{
    char text[256];
    return read_setting(leaf, file, text, sizeof text) ? text_field(text, key) : 0;
}

static void measure(struct hold *hold, bool thorough, struct limit_usage *usage)
{
    (void)thorough;
    const struct cgroup2 *cgroup = hold->state;
    int leaf = cgroup->leaf.dir;
    usage->cpu_seconds = (double)read_count(leaf, "cpu.stat", "usage_usec") / 1e6;
    if (hold->by[LIMIT_PIDS] == BY_CGROUP2)
        usage->forks_refused = read_count(leaf, "pids.events", "max");
    if (hold->by[LIMIT_MEMORY] == BY_CGROUP2) {
        usage->out_of_memory = exceeded(hold);
        /* "oom" counts only the times that the leaf's own limit was the one. */
        usage->outer_memory = usage->out_of_memory && (cgroup->memory_is_callers ||
                                                       !read_count(leaf, "memory.events", "oom"));
        char peak[32];
        if (read_setting(leaf, "memory.peak", peak, sizeof peak)) /* since Linux 5.19 */
            text_to_number(text_trim(peak), UINT64_MAX, &usage->peak_memory);
    }
}

static void close_leaf(struct hold *hold)
{
    struct cgroup2 *cgroup = hold->state;
    fd_close(&hold->event_fd);
    fd_close(&cgroup->memory_events);
    leaf_remove(&cgroup->leaf);
    nest_close(&cgroup->nest);
}

const struct keeper cgroup2_keeper = {
    .predict = predict,
    .open = open_leaf,
    .enter = enter,
    .attach = attach,
    .exceeded = exceeded,
    .usage = measure,
    .close = close_leaf,
};
