#include "supervise/box.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "runsc/runsc.h"
#include "supervise/gateway.h"
#include "supervise/keeper.h"

/* Other users cannot enter hutch's state, and applying a draft drops the setuid bit. */
static bool writes_within_reach(const struct plan *plan)
{
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE &&
            !path_within(mount->source, plan->caller.state_dir))
            return true;
    return false;
}

struct filter_request box_filter_request(const struct plan *plan, enum mechanism cpus_by)
{
    const struct mount *workspace =
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a plan with a filter has a spec. */
        plan->spec->draft || plan->spec->discard ? plan_mount_at(plan, plan->workspace_dest) : NULL;
    return (struct filter_request){
        .rules = plan->spec->syscalls.items,
        .rule_count = plan->spec->syscalls.count,
        .fixed_affinity = cpus_by == BY_AFFINITY,
        .fixed_core_limit = plan->core_limit != 0,
        .acts_as_root = plan->identity.host_uid == 0 && writes_within_reach(plan),
        .pretends_root = plan->spec->pretends_root,
        .nesting = plan->nesting,
        .report_paths = plan->spec->why,
        .report_renames = workspace && workspace->kind == MOUNT_OVERLAY,
    };
}

/* For --publish one process joins the sandbox's user namespace, which is what the rlimit counts. */
static unsigned count_own_processes(const struct plan *plan)
{
    enum mechanism by[LIMIT_COUNT] = {0};
    if (plan->network && plan->network->publish.count)
        limits_predict(&plan->limits, by);
    return !plan->loosened.no_init + (by[LIMIT_PIDS] == BY_RLIMIT);
}

static bool is_sampled(const struct limits *limits)
{
    enum mechanism pids_by = limits_mechanism(limits, LIMIT_PIDS);
    return limits_mechanism(limits, LIMIT_MEMORY) == BY_WATCH || pids_by == BY_WATCH ||
           pids_by == BY_RLIMIT;
}

static bool open_gateway(struct box *box, struct error *error)
{
    box->gateway = arena_alloc(box->arena, sizeof *box->gateway);
    box->gateway->keeper = box->keeper;
    /* These are the first namespaces of a run, so a host that forbids them says so here. */
    box->needs_diagnosis =
        !proxy_start(&box->gateway->proxy, &box->plan, keeper_intake(box->keeper), error);
    return !box->needs_diagnosis;
}

static bool watch_disk(struct box *box, struct error *error)
{
    string_list folders = {0};
    each (mount, &box->plan.mounts) {
        const char *folder = mount->kind == MOUNT_BIND ? mount->source : mount->upper;
        if (folder && mount->flags & MOUNT_WRITABLE && !(mount->flags & MOUNT_DEVICES))
            *list_push(box->arena, &folders) = folder;
    }
    if (box->plan.image && box->plan.image->upper)
        *list_push(box->arena, &folders) = box->plan.image->upper;
    /* A message names a disk by its first folder. */
    each (folder, &folders) {
        if (box->plan.workspace && same(*folder, box->plan.workspace)) {
            *folder = folders.items[0];
            folders.items[0] = box->plan.workspace;
        }
    }
    return limits_watch_disk(box->limits, box->plan.limits.disk, &folders, error);
}

bool box_equip(struct box *box, struct error *error)
{
    const struct plan *plan = &box->plan;
    struct limit_values limits = runsc_host_limits(plan);
    if (!(box->limits = limits_open(box->arena, &limits, count_own_processes(plan), error)) ||
        (plan->network && !open_gateway(box, error)))
        return false;

    if ((plan->nesting && !limits_forbid_children(box->limits, error)) ||
        (plan->spec && !watch_disk(box, error)))
        return false;
    box->launch = (struct launch){
        .plan = plan,
        .limits = box->limits,
        .needs_proc = is_sampled(box->limits),
        .shows_cgroup = plan->spec && limits_birth_cgroup(box->limits) >= 0,
        .held = box->gateway != NULL,
    };
    if (box->prepared &&
        !prepare_root(box->prepared, box->launch.shows_cgroup, &box->launch.root, error))
        return false;
    if (plan->loosened.no_filter)
        return true;
    struct filter_request filter =
        box_filter_request(plan, limits_mechanism(box->limits, LIMIT_CPUS));
    if (uses_runsc(plan) && !runsc_equip(&box->launch, &filter, box->arena, error))
        return false;
    box->referrals = (struct referrals){plan, &box->sandbox, box->limits, box->arena, filter};
    box->referrals.renames = (struct renames){plan, box->prepared};
    box->launch.filter_is_custom = filter.rule_count || filter.report_paths;
    box->launch.needs_listener = filter.report_paths;
    return filter_select(box->arena, &filter, &box->launch.filter, error);
}

/* Unless it is sealed or covered, the root is one more tmpfs that a command can fill. */
static void attach_limits(struct box *box)
{
    const struct sandbox *sandbox = &box->sandbox;
    LIST(int) scratch = {0};
    for (size_t i = 0; i < sandbox->scratch_count; i++)
        *list_push(box->arena, &scratch) = sandbox->scratch[i];
    if (!box->plan.spec && !plan_mount_at(&box->plan, "/"))
        *list_push(box->arena, &scratch) = sandbox->root;
    limits_attach(box->limits, sandbox->proc, scratch.items, scratch.count);
}

void box_attach(struct box *box)
{
    attach_limits(box);
    prepare_attach(box->prepared, box->sandbox.root);
    if (box->gateway)
        sandbox_ask(&box->sandbox, (struct request){REQUEST_RELEASE}, -1);
    if (!box->launch.only_job)
        guards_remember(&box->guards, &box->sandbox, &box->plan);
    box->state = BOX_STANDING;
    box->has_stood = true;
}

void box_end(struct box *box)
{
    sandbox_kill(&box->sandbox);
    box->state = BOX_ENDING;
}

void box_fail(struct box *box, const struct error *error)
{
    if (!box->has_failed)
        box->error = *error;
    box->has_failed = true;
    box_end(box);
}

void box_lose(struct box *box, const char *cause)
{
    box->cause = box->cause ? box->cause : cause;
    box_end(box);
}

static void settle_scratch(struct box *box, struct result *result)
{
    /* An only job has just measured it. Elsewhere a background process may have written since. */
    if (!box->launch.only_job)
        scratch_measure(&box->scratch, &box->plan, &box->sandbox, &(struct result){box->arena});
    scratch_settle(&box->scratch, &box->plan, &box->sandbox, box->arena, result);
}

void box_release(struct box *box, struct result *result)
{
    if (box->has_stood && box->plan.spec)
        settle_scratch(box, result);
    for (struct slot *slot = box->slots; slot < box->slots + JOB_SLOTS; slot++)
        if (slot->is_taken)
            box_free_slot(box, slot);
    leftovers_close(&box->leftovers);
    lapses_close(&box->lapses);
    guards_close(&box->guards);
    sandbox_close(&box->sandbox);
    runsc_let_go(&box->launch);
    cpus_unpin(&box->launch.cpus);
    gateway_close(box);
    keeper_close(box->keeper, result);
    limits_close(box->limits);
    helper_stop(&box->unlinking.helper);
    referrals_close(&box->referrals);
    prepare_release(box->prepared, result);
    box->state = BOX_NONE;
}

struct slot *box_take_slot(struct box *box)
{
    for (struct slot *slot = box->slots; slot < box->slots + JOB_SLOTS; slot++) {
        if (!slot->is_taken) {
            *slot = (struct slot){.is_taken = true, .gate = -1, .listener = -1};
            return slot;
        }
    }
    return NULL;
}

void box_free_slot(struct box *box, struct slot *slot)
{
    fd_close(&slot->gate);
    fd_close(&slot->listener);
    *slot = (struct slot){0};
    if (slot == box->spare)
        box->spare = NULL;
}

bool box_fork_spare(struct box *box, struct error *error)
{
    int ends[2];
    if (box->spare)
        return true;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "ask the sandbox for a process");
    scoped_fd ours = ends[0], theirs = ends[1];
    if (!(box->spare = box_take_slot(box)))
        return fail(error, "the sandbox has too many jobs");
    box->spare->gate = fd_take(&ours);
    sandbox_ask(&box->sandbox, (struct request){REQUEST_FORK, (unsigned)(box->spare - box->slots)},
                theirs);
    return true;
}
