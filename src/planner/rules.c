/* The user's own --ro, --rw and --tmpfs. */
#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

/* A path that leads through links on the host works by the same name inside. */
static void copy_links(struct planner *planner, const string_list *links, const char *origin)
{
    each (link, links) {
        const char *target = read_link(planner->arena, AT_FDCWD, *link);
        if (!target)
            continue;
        struct mount *copy = add_mount(planner, MOUNT_SYMLINK, *link, origin);
        copy->source = target;
        copy->flags = MOUNT_OPTIONAL;
    }
}

/* A path in the workspace moves with it. */
static const char *usual_dest(const struct planner *planner, const char *path)
{
    const struct plan *plan = planner->plan;
    const char *rest = plan->workspace ? path_below(path, plan->workspace) : NULL;
    return rest ? path_join(planner->arena, plan->workspace_dest, rest) : path;
}

/*
 * Not even a link that stays in the workspace is followed: `--rw out` would lift the guard on
 * whatever a planted `out` points to.
 */
static bool resolve_rule(struct planner *planner, const struct path_rule *rule)
{
    struct resolved_rule resolved = {.rule = rule, .dest = rule->dest};
    string_list links = {0};
    if (rule->access == ACCESS_TMPFS) {
        /* It need not exist on the host. Where it does, it is that place which is to be covered. */
        const char *path = resolve_strictly(planner, rule->path, NULL, &links);
        if (!path && planner->error->code == ELOOP)
            return false;
        if (!path)
            path = resolve_loosely(planner, rule->path, &links);
        resolved.dest = usual_dest(planner, path);
        copy_links(planner, &links, rule->origin.label);
    } else if (!(resolved.path = resolve_strictly(planner, rule->path, NULL, &links))) {
        return false;
    } else if (path_within(resolved.path, planner->plan->caller.state_dir)) {
        return fail(planner->error, "%s is hutch's own state, which no sandbox sees",
                    resolved.path);
    } else if (!rule->dest) {
        resolved.dest = usual_dest(planner, resolved.path);
        copy_links(planner, &links, rule->origin.label);
    }

    if (same(resolved.dest, "/"))
        return fail(planner->error, "nothing can take the place of /; name the folders below it, "
                                    "or show it elsewhere, as in /:/host");
    *list_push(planner->arena, &planner->rules) = resolved;
    return true;
}

bool plan_rules(struct planner *planner)
{
    /* Every writable place must be known before any link is judged. */
    each (rule, &planner->spec->paths) {
        if (rule->access == ACCESS_RW) {
            const char *place = resolve_loosely(planner, rule->path, NULL);
            *list_push(planner->arena, &planner->writable) = place;
        }
    }
    each (rule, &planner->spec->paths)
        if (rule->access != ACCESS_HIDE && !resolve_rule(planner, rule))
            return fail_within(planner->error, "%s", rule->origin.label);
    return true;
}

/* A user who names a device means it to work. */
static unsigned bind_flags(const struct resolved_rule *resolved)
{
    return (resolved->rule->access == ACCESS_RW ? MOUNT_WRITABLE : 0) |
           (path_within(resolved->path, "/dev") ? MOUNT_DEVICES : 0);
}

bool plan_user_mounts(struct planner *planner)
{
    each (resolved, &planner->rules) {
        const char *origin = resolved->rule->origin.label;
        if (resolved->path)
            add_bind(planner, resolved->path, resolved->dest, bind_flags(resolved), origin);
        else
            add_scratch(planner, resolved->dest, origin);
    }
    return true;
}
