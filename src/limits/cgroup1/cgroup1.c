/* Cgroup v1: a leaf below the caller's own cgroup, in the hierarchy of each controller. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "limits/cgroup1/place.h"
#include "limits/leaf.h"
#include "limits/mechanism.h"
#include "spec/units.h"

/* A short run is over before this, and never pays for the kernel's notice of an OOM. */
#define LISTEN_AFTER (10 * MILLISECOND)
#define RECHECK_AFTER (20 * MILLISECOND)

struct cgroup1 {
    struct leaf leaves[LIMIT_COUNT];
    int dirs[LIMIT_COUNT]; /* borrowed from `leaves`: controllers mounted together share one */
    uint64_t memory;
    bool out_of_memory;
};

static bool set_number(int dir, const char *file, uint64_t number, struct error *error)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    return write_setting(dir, file, text) || fail_errno(error, "set %s to %s", file, text);
}

static uint64_t get_number(int dir, const char *file, const char *key)
{
    char text[256];
    if (!read_setting(dir, file, text, sizeof text))
        return 0;
    return key ? text_field(text, key) : strtoull(text, NULL, 10);
}

static bool set_memory(int dir, uint64_t bytes, struct error *error)
{
    if (!set_number(dir, "memory.limit_in_bytes", bytes, error))
        return false;
    if (set_number(dir, "memory.memsw.limit_in_bytes", bytes, error))
        return true;

    /* Swap is not accounted on this host, but reclaim can be told to leave it alone. */
    return error->code == ENOENT && set_number(dir, "memory.swappiness", 0, error);
}

static bool set_pids(int dir, uint64_t count, struct error *error)
{
    return set_number(dir, "pids.max", count < MAX_PIDS ? count : MAX_PIDS, error);
}

static bool set_cpus(int dir, uint64_t millicpus, struct error *error)
{
    enum { PERIOD_MS = 100 }; /* of every new cgroup */

    /* The kernel refuses a share above an ancestor's, and then that one binds the leaf. */
    return set_number(dir, "cpu.cfs_quota_us", millicpus * PERIOD_MS, error) ||
           error->code == EINVAL;
}

static const struct {
    const char *name;
    bool (*set)(int dir, uint64_t amount, struct error *error);
} controllers[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = {"memory", set_memory},
    [LIMIT_PIDS] = {"pids", set_pids},
    [LIMIT_CPUS] = {"cpu", set_cpus},
};

/* Gives each limit the directory in which its leaf can be made, or NULL. */
static void find_parents(struct arena *arena, const struct demand *demand,
                         struct cgroup1_place places[LIMIT_COUNT], struct error *error)
{
    char memberships[8192];
    read_setting(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships);
    for (int limit = LIMIT_COUNT - 1; limit >= 0; limit--)
        if (!demand->of[limit] ||
            !cgroup1_find(arena, memberships, controllers[limit].name, &places[limit], error))
            places[limit].path = NULL;
}

static void predict(const struct demand *demand, enum mechanism by[LIMIT_COUNT])
{
    scoped_arena scratch = {0};
    struct cgroup1_place places[LIMIT_COUNT];
    struct error ignored;
    find_parents(&scratch, demand, places, &ignored);
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (places[limit].path)
            by[limit] = BY_CGROUP1;
}

static bool make_leaf(struct cgroup1 *state, const struct cgroup1_place places[LIMIT_COUNT],
                      int limit, struct error *error)
{
    /* A process is in one cgroup of a hierarchy, so a second leaf there would undo the first. */
    for (int earlier = 0; earlier < limit; earlier++)
        if (places[earlier].path && places[earlier].hierarchy == places[limit].hierarchy) {
            state->dirs[limit] = state->dirs[earlier];
            return true;
        }

    int parent = open(places[limit].path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return fail_errno(error, "open %s", places[limit].path);
    if (!leaf_make(&state->leaves[limit], parent, error))
        return fail_within(error, "%s", places[limit].path);
    state->dirs[limit] = state->leaves[limit].dir;
    return true;
}

static bool open_leaves(struct hold *hold, const struct demand *demand, struct error *error)
{
    struct cgroup1 *state = hold->state = arena_alloc(hold->arena, sizeof *state);
    state->memory = demand->of[LIMIT_MEMORY];
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        state->leaves[limit] = (struct leaf){.parent = -1, .dir = -1};

    struct cgroup1_place places[LIMIT_COUNT];
    find_parents(hold->arena, demand, places, error);
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!places[limit].path)
            continue;
        struct error failure;
        if (make_leaf(state, places, limit, &failure) &&
            controllers[limit].set(state->dirs[limit], demand->of[limit], &failure)) {
            hold->by[limit] = BY_CGROUP1;
            continue;
        }

        /* A kernel can have the cpu controller and no quotas. */
        *error = failure;
        if (limit != LIMIT_CPUS || failure.code != ENOENT)
            return fail_hint(error, "--limits-by watch does without cgroups");
    }
    return true;
}

/* Moving the calling thread, unlike a whole process, does not wait for an RCU grace period. */
static bool enter(const struct hold *hold, bool born_inside, struct error *error)
{
    (void)born_inside;
    const struct cgroup1 *state = hold->state;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (state->leaves[limit].dir >= 0 && !write_setting(state->leaves[limit].dir, "tasks", "0"))
            return fail_errno(error, "enter the %s cgroup", controllers[limit].name);
    return true;
}

/* A killed run may have had limits that this one has not, and so leaves in other hierarchies. */
static void sweep(const struct hold *hold)
{
    struct cgroup1 *state = hold->state;
    struct demand others = {0};
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        others.of[limit] = hold->by[limit] == BY_NOTHING;
    struct cgroup1_place places[LIMIT_COUNT];
    struct error ignored;
    find_parents(hold->arena, &others, places, &ignored);

    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        struct leaf *leaf = &state->leaves[limit];
        if (places[limit].path && leaf->parent < 0)
            leaf->parent = open(places[limit].path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (leaf->parent >= 0)
            leaf_sweep(leaf);
    }
}

static void attach(struct hold *hold, const struct inside *inside)
{
    (void)inside;
    sweep(hold);
    if (hold->by[LIMIT_MEMORY])
        hold->next_check = clock_now() + LISTEN_AFTER;
}

static int listen_for_oom(int dir)
{
    scoped_fd event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    scoped_fd control = openat(dir, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    char pair[32];
    snprintf(pair, sizeof pair, "%d %d", event, control);
    if (event < 0 || control < 0 || !write_setting(dir, "cgroup.event_control", pair))
        return -1;
    return fd_take(&event);
}

/* Version 1 kills one process and lets the others go on, so the supervisor has to end them. */
static bool exceeded(struct hold *hold)
{
    struct cgroup1 *state = hold->state;
    if (!hold->by[LIMIT_MEMORY])
        return false;

    int dir = state->dirs[LIMIT_MEMORY];
    if (hold->event_fd < 0)
        hold->event_fd = listen_for_oom(dir);

    /* The notice comes before the kill, and also when it is an ancestor that is full. */
    eventfd_t count;
    bool noticed = hold->event_fd >= 0 && eventfd_read(hold->event_fd, &count) == 0;
    if (get_number(dir, "memory.oom_control", "oom_kill") ||
        (noticed && get_number(dir, "memory.max_usage_in_bytes", NULL) + MIB > state->memory))
        state->out_of_memory = true;

    hold->next_check = noticed || hold->event_fd < 0 ? clock_now() + RECHECK_AFTER : NEVER;
    return state->out_of_memory;
}

static void usage(struct hold *hold, bool thorough, struct limit_usage *usage)
{
    (void)thorough;
    const struct cgroup1 *state = hold->state;
    if (hold->by[LIMIT_MEMORY]) {
        int dir = state->dirs[LIMIT_MEMORY];
        usage->out_of_memory = get_number(dir, "memory.oom_control", "oom_kill") > 0;
        usage->peak_memory = get_number(dir, "memory.max_usage_in_bytes", NULL);
    }
    if (hold->by[LIMIT_PIDS])
        usage->forks_refused = get_number(state->dirs[LIMIT_PIDS], "pids.events", "max");
}

static void close_leaves(struct hold *hold)
{
    struct cgroup1 *state = hold->state;
    fd_close(&hold->event_fd);
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        leaf_remove(&state->leaves[limit]);
        fd_close(&state->leaves[limit].parent);
    }
}

const struct keeper cgroup1_keeper = {
    .predict = predict,
    .open = open_leaves,
    .enter = enter,
    .attach = attach,
    .exceeded = exceeded,
    .usage = usage,
    .close = close_leaves,
};
