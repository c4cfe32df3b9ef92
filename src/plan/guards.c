/* Guards: host paths that stay read-only, hidden or in place, wherever they can be seen inside. */
#include "base/text.h"
#include "plan/builder.h"

/* Whether a --ro or --rw of this very path made the mount, and comes after `rule` (or NULL). */
static bool is_named(const struct planner *planner, const struct mount *mount, const char *path,
                     const struct path_rule *rule)
{
    each (resolved, &planner->rules)
        if (resolved->path && same(resolved->path, path) && same(resolved->dest, mount->dest) &&
            same(mount->source, path) && (!rule || resolved->rule > rule))
            return true;
    return false;
}

static bool guard(struct planner *planner, enum mount_kind kind, const char *path,
                  const struct path_rule *rule, const char *origin)
{
    bool guarded = false;
    each (mount, &planner->plan->mounts) {
        const char *dest = seen_through(planner, mount, path);
        if (!dest || (kind != MOUNT_HIDE && !(mount->flags & MOUNT_WRITABLE)) ||
            is_named(planner, mount, path, rule))
            continue;
        /* Optional, since a draft may lack the path, or a hidden folder may hold it. */
        *list_push(planner->arena, &planner->guards) = (struct mount){
            .kind = kind, .flags = MOUNT_OPTIONAL, .dest = dest, .origin.label = origin};
        guarded = true;
    }
    return guarded;
}

void guard_freeze(struct planner *planner, const char *path, const char *origin)
{
    guard(planner, MOUNT_FREEZE, path, NULL, origin);
}

void guard_pin(struct planner *planner, const char *path, const char *origin)
{
    guard(planner, MOUNT_PIN, path, NULL, origin);
}

bool guard_hide(struct planner *planner, const char *path, const struct path_rule *rule,
                const char *origin)
{
    return guard(planner, MOUNT_HIDE, path, rule, origin);
}
