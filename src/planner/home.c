/* The sandbox's own home. */
#include "base/path.h"
#include "planner/steps.h"
#include "store/store.h"

/* plan_system has put a tmpfs on /home, and one on the home itself if it lies elsewhere. */
bool plan_home(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (planner->spec->home != HOME_KEEP)
        return true;
    if (!plan->workspace)
        return fail(planner->error, "--home keep keeps a home for each workspace, and this run has "
                                    "none; drop --workspace none, or use --home fresh");
    if (path_within(plan->home, plan->workspace_dest))
        return fail(planner->error,
                    "--home keep would cover %s, which is part of the workspace; "
                    "use --home fresh",
                    plan->home);
    add_bind(planner, store_path(plan, planner->arena, "home"), plan->home, MOUNT_WRITABLE,
             spec_origin(planner->spec, "home"));
    return true;
}
