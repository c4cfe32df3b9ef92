/* Where the caller's home or project is reached through a link, both names work inside. */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"

const char *in_real_home(const struct planner *planner, const char *dest)
{
    const struct caller *caller = &planner->plan->caller;
    const char *rest =
        same(caller->named_home, caller->home) ? NULL : path_below(dest, caller->named_home);
    return rest ? path_join(planner->arena, caller->home, rest) : dest;
}

/* Makes the links on the way to `path`. False if a mount has taken the place of one. */
static bool spell(struct planner *planner, const char *path)
{
    string_list links = {0};
    resolve_loosely(planner, path, &links);
    each (link, &links) {
        const char *target = read_link(planner->arena, AT_FDCWD, *link);
        if (marked_at(&planner->index, *link, MARK_OF(MOUNT_SYMLINK)))
            continue;
        if (!target || marked_at(&planner->index, *link, MARK_ANY_MOUNT) ||
            marked_below(&planner->index, *link, MARK_ANY_MOUNT))
            return false;
        add_link(planner, *link, target, own_origin("a link of yours"));
    }
    return true;
}

bool plan_spellings(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct caller *caller = &plan->caller;
    const char *home = caller->named_home;
    if (!same(home, caller->home) && same(plan->home, caller->home) && spell(planner, home))
        plan_setenv(plan, planner->arena, "HOME", home, "system");

    /* A sandbox for many jobs starts each in a directory of its own. */
    if (caller->named_cwd != caller->cwd && !planner->planted_cwd && plan->workspace &&
        same(plan->workspace_dest, plan->workspace) && spell(planner, caller->named_cwd) &&
        same(plan->cwd, caller->cwd) && plan->argv.count)
        plan_setenv(plan, planner->arena, "PWD", caller->named_cwd, "system");
    return true;
}
