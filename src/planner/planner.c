#include "planner/planner.h"

#include "planner/steps.h"
#include "planner/system/image.h"
#include "workspace/workspace.h"

typedef bool step(struct planner *planner);

/* clang-format off */
/* Guards act on whatever is mounted, so they follow the mounts. The user's variables win last. */
static step *const steps[] = {
    plan_identity,
    plan_nesting,
    plan_rules,
    plan_image,
    plan_system,
    plan_etc,
    plan_environment,
    plan_home,
    plan_toolchains,
    plan_cache,
    plan_gpu,
    plan_shell_files,
    plan_network,
    plan_given_files,
    plan_user_mounts,
    plan_workspace_guards,
    plan_venvs,
    plan_own_files,
    plan_command,
    plan_runtime,
    plan_services,
    plan_spellings,
    plan_accounts,
    plan_user_environment,
    plan_key_guards,
    order_mounts,
    plan_draft,
    plan_movable_guards,
};
/* clang-format on */

static bool locate(struct planner *planner, const struct context *context)
{
    const struct spec *spec = planner->spec;
    *planner->plan = (struct plan){.spec = spec, .context = context, .limits = spec->limits};
    planner->plan->limits.kills_alone = context->command.interactive;
    return plan_caller(planner) && plan_workspace(planner);
}

bool plan_locate(struct plan *plan, const struct spec *spec, const struct context *context,
                 struct arena *arena, struct error *error)
{
    return locate(&(struct planner){arena, spec, plan, error}, context);
}

bool plan_make(struct plan *plan, const struct spec *spec, const struct context *context,
               struct arena *arena, struct error *error)
{
    struct planner planner = {arena, spec, plan, error};
    if (!locate(&planner, context))
        return false;
    each (note, &spec->notes)
        *list_push(arena, &plan->notes) = *note;
    for (size_t i = 0; i < COUNT(steps); i++)
        if (!steps[i](&planner))
            return false;
    plan_finish(plan, arena);
    return true;
}
