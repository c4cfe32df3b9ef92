/* Guards: host paths that stay read-only, hidden or in place, wherever they can be seen inside. */
#include "base/text.h"
#include "planner/steps.h"

/* Whether a --ro or --rw names this very path, and comes after `rule`. NULL comes before all. */
static bool is_named(const struct planner *planner, const char *path, const struct path_rule *rule)
{
    each (resolved, &planner->rules)
        if (resolved->path && same(resolved->path, path) && (!rule || resolved->rule > rule))
            return true;
    return false;
}

static bool guard(struct planner *planner, enum mount_kind kind, const char *path,
                  const char *origin)
{
    bool guarded = false;
    each (mount, &planner->plan->mounts) {
        const char *dest = seen_through(planner, mount, path);
        if (!dest || (kind != MOUNT_HIDE && !(mount->flags & MOUNT_WRITABLE)))
            continue;
        /* Optional, since a draft may lack the path, or a hidden folder may hold it. */
        *list_push(planner->arena, &planner->guards) =
            (struct mount){.kind = kind, .flags = MOUNT_OPTIONAL, .dest = dest, .origin = origin};
        guarded = true;
    }
    return guarded;
}

void guard_freeze(struct planner *planner, const char *path, const char *origin)
{
    if (!is_named(planner, path, NULL))
        guard(planner, MOUNT_FREEZE, path, origin);
}

void guard_pin(struct planner *planner, const char *path, const char *origin)
{
    guard(planner, MOUNT_PIN, path, origin);
}

bool guard_hide(struct planner *planner, const char *path, const struct path_rule *rule,
                const char *origin)
{
    return !is_named(planner, path, rule) && guard(planner, MOUNT_HIDE, path, origin);
}

bool guard_hide_always(struct planner *planner, const char *path, const char *origin)
{
    return guard(planner, MOUNT_HIDE, path, origin);
}
