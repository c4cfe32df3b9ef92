#include "planner/planner.h"

#include "planner/steps.h"
#include "workspace/workspace.h"

typedef bool step(struct planner *planner);

static bool finish(struct planner *planner)
{
    plan_finish(planner->plan, planner->arena);
    return true;
}

/* clang-format off */
static step *const locating[] = {
    plan_caller,
    plan_workspace,
    NULL,
};

/* Guards act on whatever is mounted, so they follow the mounts. The user's variables win last. */
static step *const building[] = {
    plan_identity,
    plan_rules,
    plan_system,
    plan_etc,
    plan_environment,
    plan_home,
    plan_toolchains,
    plan_network,
    plan_user_mounts,
    plan_workspace_guards,
    plan_own_files,
    plan_command,
    plan_user_environment,
    order_mounts,
    plan_draft,
    finish,
    NULL,
};
/* clang-format on */

static bool take_steps(struct planner *planner, step *const *steps)
{
    for (; *steps; steps++)
        if (!(*steps)(planner))
            return false;
    return true;
}

static struct planner begin(struct plan *plan, const struct spec *spec,
                            const struct context *context, struct arena *arena, struct error *error)
{
    *plan = (struct plan){.spec = spec, .context = context, .limits = spec->limits};
    return (struct planner){.arena = arena, .spec = spec, .plan = plan, .error = error};
}

bool plan_locate(struct plan *plan, const struct spec *spec, const struct context *context,
                 struct arena *arena, struct error *error)
{
    struct planner planner = begin(plan, spec, context, arena, error);
    return take_steps(&planner, locating);
}

bool plan_make(struct plan *plan, const struct spec *spec, const struct context *context,
               struct arena *arena, struct error *error)
{
    struct planner planner = begin(plan, spec, context, arena, error);
    return take_steps(&planner, locating) && take_steps(&planner, building);
}
