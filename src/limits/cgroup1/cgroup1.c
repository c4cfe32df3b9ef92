/* Cgroup v1: a leaf below the caller's own cgroup, in the hierarchy of each controller. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "limits/cgroup1/place.h"
#include "limits/leaf.h"
#include "limits/mechanisms.h"
#include "spec/units.h"

struct cgroup1 {
    struct cgroup1_place places[LIMIT_COUNT];
    struct leaf leaves[LIMIT_COUNT];
    int dirs[LIMIT_COUNT]; /* borrowed from `leaves`: controllers mounted together share one */
};

static bool set_memory(int dir, uint64_t bytes, struct error *error)
{
    if (!set_number(dir, "memory.limit_in_bytes", bytes, error))
        return false;
    if (set_number(dir, "memory.memsw.limit_in_bytes", bytes, error))
        return true;

    /* Swap is not accounted on this host, but reclaim can be told to leave it alone. */
    return error->code == ENOENT && set_number(dir, "memory.swappiness", 0, error);
}

static bool set_limit(int dir, enum limit limit, uint64_t amount, struct error *error)
{
    enum { PERIOD_MS = 100 }; /* of every new cgroup */
    if (limit == LIMIT_MEMORY)
        return set_memory(dir, amount, error);
    if (limit == LIMIT_PIDS)
        return set_number(dir, "pids.max", MIN(amount, MAX_PIDS), error);

    /* The kernel refuses a share above an ancestor's, and that ancestor then binds the leaf. */
    return set_number(dir, "cpu.cfs_quota_us", amount * PERIOD_MS, error) || error->code == EINVAL;
}

void cgroup1_predict(struct limits *limits)
{
    struct cgroup1_place places[LIMIT_COUNT];
    struct error ignored;
    cgroup1_locate(limits->arena, places);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (is_left(limits, limit) && cgroup1_find(limits->arena, &places[limit], &ignored))
            limits->by[limit] = BY_CGROUP1;
}

static bool make_leaf(struct limits *limits, enum limit limit, struct error *error)
{
    struct cgroup1 *cgroup = limits->cgroup1;
    const struct cgroup1_place *place = &cgroup->places[limit];

    /* A process is in one cgroup of a hierarchy, so a second leaf there would undo the first. */
    for (enum limit earlier = 0; earlier < limit; earlier++)
        if (limits->by[earlier] == BY_CGROUP1 &&
            cgroup->places[earlier].hierarchy == place->hierarchy) {
            cgroup->dirs[limit] = cgroup->dirs[earlier];
            return true;
        }

    int parent = open(place->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return fail_errno(error, "open %s", place->dir);
    if (!leaf_make(&cgroup->leaves[limit], parent, error))
        return fail_within(error, "%s", place->dir);
    cgroup->dirs[limit] = cgroup->leaves[limit].dir;
    return true;
}

bool cgroup1_open(struct limits *limits, struct error *error)
{
    struct cgroup1 *cgroup = arena_alloc(limits->arena, sizeof *cgroup);
    cgroup1_locate(limits->arena, cgroup->places);

    /* This goes backwards so that `error` ends up with the reason of the first limit left. */
    bool found[LIMIT_COUNT];
    for (int limit = LIMIT_COUNT - 1; limit >= 0; limit--) {
        cgroup->leaves[limit] = (struct leaf){.parent = -1, .dir = -1};
        found[limit] =
            is_left(limits, limit) && cgroup1_find(limits->arena, &cgroup->places[limit], error);
        if (!found[limit] && cgroup->places[limit].dir && !limits->advice)
            limits->advice = "on cgroup v1 that takes root, or a cgroup that root gave you";
    }

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!found[limit])
            continue;
        limits->cgroup1 = cgroup;
        struct error failure;
        if (make_leaf(limits, limit, &failure) &&
            set_limit(cgroup->dirs[limit], limit, limits->amount[limit], &failure)) {
            limits->by[limit] = BY_CGROUP1;
            continue;
        }

        /* A kernel can have the cpu controller and no quotas. */
        *error = failure;
        if (limit != LIMIT_CPUS || failure.code != ENOENT)
            return fail_hint(error, "--limits-by watch does without cgroups");
    }
    return true;
}

/* A thread that moves itself need not wait for an RCU grace period, as cgroup.procs would. */
bool cgroup1_enter(const struct cgroup1 *cgroup, struct error *error)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        int leaf = cgroup->leaves[limit].dir;
        if (leaf >= 0 && !write_setting(leaf, "tasks", "0"))
            return fail_errno(error, "enter the %s cgroup", controller_of(limit));
    }
    return true;
}

/* A killed run may have had limits that this one has not, so every hierarchy is swept. */
void cgroup1_attach(struct limits *limits)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        struct leaf *leaf = &limits->cgroup1->leaves[limit];
        struct cgroup1_place *place = &limits->cgroup1->places[limit];
        struct error ignored;
        if (leaf->parent < 0 && cgroup1_find(limits->arena, place, &ignored))
            leaf->parent = open(place->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (leaf->parent >= 0)
            leaf_sweep(leaf);
    }
}

static int subscribe_to_oom(int dir)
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
bool cgroup1_exceeded(struct limits *limits)
{
    int dir = limits->cgroup1->dirs[LIMIT_MEMORY];
    if (limits->event_fd < 0)
        limits->event_fd = subscribe_to_oom(dir);

    /* The event comes before the kill, and also when it is an ancestor that is full. */
    eventfd_t count;
    bool has_event = limits->event_fd >= 0 && eventfd_read(limits->event_fd, &count) == 0;
    limits->next_event = has_event || limits->event_fd < 0 ? clock_now() + 20 * MILLISECOND : NEVER;
    uint64_t kills = leaf_read(dir, "memory.oom_control", "oom_kill");
    limits->kills = limits->kills_alone ? kills : 0;
    return kills || (has_event && leaf_read(dir, "memory.max_usage_in_bytes", NULL) + MIB >
                                      limits->amount[LIMIT_MEMORY]);
}

void cgroup1_usage(const struct limits *limits, struct limit_usage *usage)
{
    const int *dirs = limits->cgroup1->dirs;
    if (limits->by[LIMIT_MEMORY] == BY_CGROUP1) {
        usage->out_of_memory = leaf_read(dirs[LIMIT_MEMORY], "memory.oom_control", "oom_kill") > 0;
        usage->peak_memory = leaf_read(dirs[LIMIT_MEMORY], "memory.max_usage_in_bytes", NULL);
    }
    if (limits->by[LIMIT_PIDS] == BY_CGROUP1)
        usage->forks_refused = leaf_read(dirs[LIMIT_PIDS], "pids.events", "max");
}

void cgroup1_close(struct cgroup1 *cgroup)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        leaf_remove(&cgroup->leaves[limit]);
        fd_close(&cgroup->leaves[limit].parent);
    }
}
