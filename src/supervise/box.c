#include "supervise/box.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/planner.h"
#include "proxy/policy.h"
#include "report/diagnosis/diagnose.h"
#include "sandbox/channel.h"
#include "store/draft/draft.h"
#include "supervise/gateway.h"
#include "workspace/secrets/secrets.h"

bool box_plan(struct box *box, const struct invocation *invocation, struct arena *arena,
              struct result *result, struct error *error)
{
    *box = (struct box){.arena = arena, .state_lock = -1, .sandbox = sandbox_empty()};
    const struct spec *spec = &invocation->spec;
    box->invocation = invocation;
    box->context = context_here(arena, invocation);
    if (!plan_make(&box->plan, spec, &box->context, arena, error))
        return false;
    each (note, &box->plan.notes)
        result_note(result, "%s", *note);
    each (folder, &box->plan.own_folders)
        if (!make_directories(AT_FDCWD, *folder, 0700))
            return fail_errno(error, "create %s, to keep it from the command", *folder);

    if ((spec->draft || spec->discard) &&
        !(box->draft = draft_open(&box->plan, arena, result, error)))
        return false;
    remember_secrets(&box->plan); /* plan_review tries again, and reports a failure */
    return plan_prepare(&box->plan, &box->state_lock, arena, error);
}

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
    return (struct filter_request){
        .rules = plan->spec->syscalls.items,
        .rule_count = plan->spec->syscalls.count,
        .fixed_affinity = cpus_by == BY_AFFINITY,
        .fixed_core_limit = plan->core_limit != 0,
        .acts_as_root = plan->identity.host_uid == 0 && writes_within_reach(plan),
        .report_paths = plan->spec->why,
    };
}

/* For --publish one process joins the sandbox's user namespace, which is what the rlimit counts. */
static bool usher_counts(const struct plan *plan)
{
    if (!plan->network || !plan->network->publish.count)
        return false;
    enum mechanism by[LIMIT_COUNT];
    limits_predict(&plan->limits, by);
    return by[LIMIT_PIDS] == BY_RLIMIT;
}

bool box_equip(struct box *box, unsigned own_processes, struct error *error)
{
    struct plan *plan = &box->plan;
    own_processes += usher_counts(plan);
    if (!(box->limits = limits_open(box->arena, &plan->limits, own_processes, error)))
        return false;
    if (limits_birth_cgroup(box->limits) >= 0)
        plan_show_cgroup(plan, box->arena);
    if (plan->network && !(box->gateway = gateway_open(plan, box->arena, error)))
        return false;

    box->filter = box_filter_request(plan, limits_mechanism(box->limits, LIMIT_CPUS));
    box->launch = (struct launch){
        .plan = plan,
        .limits = box->limits,
        .filter_is_custom = box->filter.rule_count || box->filter.report_paths,
        .needs_referrals = box->filter.report_paths,
        .stdio = {STDIO_NULL, STDIO_NULL, STDIO_NULL},
        .held = box->gateway != NULL,
    };
    return filter_select(box->arena, &box->filter, &box->launch.filter, error);
}

/* On failure `*at_fault` is the mount that failed, if one did. */
static bool try_start(struct box *box, const struct mount **at_fault, struct error *error)
{
    *at_fault = NULL;
    if (!sandbox_start(&box->sandbox, &box->launch, box->arena, error))
        return false;
    draft_tidy(box->draft);

    struct report report;
    do
        sandbox_receive(&box->sandbox, &report);
    while (report.kind == REPORT_FILTERED);
    if (report.kind == REPORT_READY)
        return true;

    sandbox_close(&box->sandbox);
    if (report.kind != REPORT_FAILED)
        return fail(error, limits_usage(box->limits, true).out_of_memory
                               ? "the sandbox ran out of memory as it was built; raise --memory"
                               : "the sandbox was killed as it was built");
    *at_fault = report.value ? &box->plan.mounts.items[report.value - 1] : NULL;
    *error = report.error;
    return false;
}

static bool is_draft_overlay(const struct box *box, const struct mount *mount)
{
    return box->draft && mount && mount->kind == MOUNT_OVERLAY &&
           same(mount->dest, box->plan.workspace_dest);
}

bool box_start(struct box *box, struct result *result, struct error *error)
{
    const struct mount *at_fault;
    if (!try_start(box, &at_fault, error) &&
        !(is_draft_overlay(box, at_fault) &&
          draft_fall_back(box->draft, &box->plan, result, error) &&
          try_start(box, &at_fault, error))) {
        diagnose(error);
        return false;
    }

    struct sandbox *sandbox = &box->sandbox;
    limits_attach(box->limits, sandbox->proc, sandbox->scratch, sandbox->scratch_count);
    if (box->gateway && !gateway_attach(box->gateway, sandbox, error))
        return false;
    if (box->launch.held)
        sandbox_release(sandbox);
    return true;
}

void box_close(struct box *box, struct result *result)
{
    sandbox_close(&box->sandbox);
    gateway_close(box->gateway);
    limits_close(box->limits);
    draft_close(box->draft, result);
    fd_close(&box->state_lock);
    box->gateway = NULL;
    box->limits = NULL;
    box->draft = NULL;
}
