/* --nesting: the command may make namespaces, and has every capability in them. */
#include <sys/stat.h>

#include "base/path.h"
#include "base/stamp.h"
#include "limits/limits.h"
#include "planner/planner.h"
#include "planner/steps.h"

const char *const thinned_by_nesting[] = {
    "the filter allows namespaces and mounts",
    "guarded paths can be renamed and replaced",
    "Unix sockets in mounted folders are in reach",
    "/proc/keys can be read",
    "a new tmpfs escapes --tmp-exec and watch",
    "a nested process can outlive its call",
    NULL,
};

bool plan_nesting(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (!(plan->nesting = planner->spec->nesting))
        return true;

    /* /proc belongs to the host's root, whatever number a user namespace gives that. */
    struct stat proc;
    if (stat("/proc", &proc) < 0 || proc.st_uid == plan->identity.host_uid)
        return fail(
            planner->error,
            "--nesting is not for root, who could change the kernel's settings through a /proc of "
            "its own; run hutch as another user, or in a workspace that another user owns");

    /* The command can mount its own cgroup, whose files belong to the caller. */
    if (plan->identity.host_uid != plan->caller.uid || limits_resist_nesting())
        return true;
    if (plan->limits.by == LIMITS_CGROUP)
        return fail(planner->error,
                    "with --nesting the command could lift its cgroup's limits, unless cgroup v2 "
                    "is mounted with nsdelegate; --limits-by auto does without a cgroup");
    plan->limits.by = LIMITS_WATCH;
    return true;
}

/*
 * The kernel keeps a path from being renamed only in a mount namespace where something is mounted
 * on it. So the review has to find out whether each is still the same.
 */
bool plan_movable_guards(struct planner *planner)
{
    struct plan *plan = planner->plan;
    if (!plan->nesting || !plan->workspace || planner->spec->draft || planner->spec->discard)
        return true;
    each (mount, &plan->mounts) {
        const char *rest = path_below(mount->dest, plan->workspace_dest);
        const char *path = rest && *rest ? path_join(planner->arena, plan->workspace, rest) : NULL;
        if (path)
            *list_push(planner->arena, &plan->movable) =
                (struct movable){path, file_identity(path)};
    }
    return true;
}
