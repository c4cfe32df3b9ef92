/* Guards: host paths that stay read-only, hidden or in place, wherever they can be seen inside. */
#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

/* Whether a --ro or --rw of this very path made the mount, and comes after `rule` (or NULL). */
static bool is_named(const struct mount *mount, const char *path, const struct path_rule *rule)
{
    return mount->rule && same(mount->source, path) && (!rule || mount->rule > rule);
}

static bool guard(struct planner *planner, enum mount_kind kind, const char *path,
                  const struct path_rule *rule, struct origin origin)
{
    size_t before = planner->guards.count;
    view_list views = views_of(planner, path);
    each (view, &views) {
        if ((kind != MOUNT_HIDE && !(view->mount->flags & MOUNT_WRITABLE)) ||
            is_named(view->mount, path, rule))
            continue;
        /* Optional, since a draft may lack the path, or a hidden folder may hold it. */
        *list_push(planner->arena, &planner->guards) = (struct mount){
            .kind = kind, .flags = MOUNT_OPTIONAL, .dest = view->dest, .origin = origin};
        if (kind != MOUNT_PIN)
            index_mark(planner->arena, &planner->index, view->dest, MARK_GUARDED);
    }
    return planner->guards.count > before;
}

void guard_freeze(struct planner *planner, const char *path, struct origin origin)
{
    guard(planner, MOUNT_FREEZE, path, NULL, origin);
}

void guard_pin(struct planner *planner, const char *path, struct origin origin)
{
    guard(planner, MOUNT_PIN, path, NULL, origin);
}

bool guard_hide(struct planner *planner, const char *path, const struct path_rule *rule,
                struct origin origin)
{
    return guard(planner, MOUNT_HIDE, path, rule, origin);
}

void guard_remove_freeze(struct planner *planner, const char *dest)
{
    size_t kept = 0;
    each (guard, &planner->guards)
        if (guard->kind != MOUNT_FREEZE || !same(guard->dest, dest))
            planner->guards.items[kept++] = *guard;
    planner->guards.count = kept;
}

bool is_writable_inside(const struct planner *planner, const char *path)
{
    view_list views = views_of(planner, path);
    each (view, &views) {
        /* A guard above the mount's destination lies underneath the mount, and does not bind it. */
        const char *guarded = marked_above(&planner->index, view->dest, MARK_GUARDED);
        if (view->mount->flags & MOUNT_WRITABLE &&
            !(guarded && path_within(guarded, view->mount->dest)))
            return true;
    }
    return false;
}
