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
    plan_missing_indexes,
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

/*
 * Two steps look at many files of the host's, only to mount them. A sandbox that stands has the
 * mounts that it was built with, so those are what its guards must be planned for.
 */
static bool take_step(struct planner *planner, unsigned number)
{
    step *function = steps[number - 1];
    mount_list *mounts = &planner->plan->mounts;
    const struct plan *built = planner->plan->context->built;
    if (function != plan_etc && function != plan_shell_files)
        return function(planner);
    if (built) {
        each (mount, &built->mounts)
            if (mount->step == number)
                add_again(planner, mount);
        return true;
    }
    size_t first = mounts->count;
    bool ok = function(planner);
    for (size_t i = first; i < mounts->count; i++)
        mounts->items[i].step = number;
    return ok;
}

bool plan_make(struct plan *plan, const struct spec *spec, const struct context *context,
               struct arena *arena, struct error *error)
{
    struct planner planner = {arena, spec, plan, error};
    if (!locate(&planner, context))
        return false;
    each (note, &spec->notes)
        *list_push(arena, &plan->notes) = *note;
    for (unsigned number = 1; number <= COUNT(steps); number++)
        if (!take_step(&planner, number))
            return false;
    plan_finish(plan, arena);
    return true;
}
