/* The user's own --ro, --rw, --tmpfs, --socket and --device. */
#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"
#include "planner/system/image.h"

/* A path that leads through links on the host works by the same name inside. */
static void copy_links(struct planner *planner, const string_list *links, struct origin origin)
{
    each (link, links) {
        const char *target = read_link(planner->arena, AT_FDCWD, *link);
        if (target)
            add_link(planner, *link, target, origin);
    }
}

const char *usual_dest(const struct planner *planner, const char *path)
{
    const struct plan *plan = planner->plan;
    const char *rest = plan->workspace ? path_below(path, plan->workspace) : NULL;
    return rest ? path_join(planner->arena, plan->workspace_dest, rest) : path;
}

/* A folder would let through whatever comes to listen in it, so its sockets are only named. */
static bool check_socket(struct planner *planner, const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        return true;
    string_list names = {0};
    list_directory(planner->arena, AT_FDCWD, path, &names);
    fail(planner->error, "%s is not a socket", path);
    each (name, &names) {
        const char *inner = path_join(planner->arena, path, *name);
        if (lstat(inner, &status) == 0 && S_ISSOCK(status.st_mode))
            return fail_hint(planner->error, "name one in it, such as %s", inner);
    }
    return false;
}

static bool check_device(struct planner *planner, const char *path)
{
    struct stat status;
    bool is_node =
        lstat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode));
    if (path_matches(path, "/dev /dev/pts /dev/shm/ /dev/mqueue/"))
        return fail(planner->error, "%s holds more than devices of your choice; name each", path);
    return is_node || path_within(path, "/dev") ||
           fail(planner->error, "%s is not a device; --ro and --rw show files", path);
}

/*
 * Not even a link that stays in the workspace is followed: `--rw out` would lift the guard on
 * whatever a planted `out` points to.
 */
static bool resolve_rule(struct planner *planner, const struct path_rule *rule)
{
    struct resolved_rule resolved = {.rule = rule,
                                     .dest = rule->dest ? in_real_home(planner, rule->dest) : NULL};
    string_list links = {0};
    if (rule->access == ACCESS_TMPFS) {
        /* It need not exist on the host. Where it does, it is that place which is to be covered. */
        const char *path = resolve_strictly(planner, rule->path, NULL, &links);
        if (!path && planner->error->code == ELOOP)
            return false;
        if (!path)
            path = resolve_loosely(planner, rule->path, &links);
        resolved.dest = usual_dest(planner, path);
        copy_links(planner, &links, rule->origin);
    } else if (!(resolved.path = resolve_strictly(planner, rule->path, NULL, &links))) {
        if (!rule->is_optional && planner->error->code == ENOENT && strchr(rule->path, ':'))
            return fail_hint(planner->error, "if this is PATH:DEST, DEST must be an absolute path");
        return rule->is_optional &&
               (planner->error->code == ENOENT || planner->error->code == ENOTDIR);
    } else if (path_within(resolved.path, planner->plan->caller.state_dir) &&
               !(rule->origin.kind == ORIGIN_HUTCH &&
                 path_within(resolved.path, planner->plan->caller.images_dir))) {
        return fail(planner->error, "%s is hutch's own state, which no sandbox sees",
                    resolved.path);
    } else if (!rule->dest) {
        resolved.dest = usual_dest(planner, resolved.path);
        copy_links(planner, &links, rule->origin);
    }

    if (rule->access == ACCESS_SOCKET && !check_socket(planner, resolved.path))
        return false;
    if (rule->access == ACCESS_DEVICE && !check_device(planner, resolved.path))
        return false;
    resolved.dest = dest_in_image(planner, resolved.dest);
    if (same(resolved.dest, "/"))
        return fail(planner->error, "nothing can take the place of /; name the folders below it, "
                                    "or show it elsewhere, as in /:/host");
    *list_push(planner->arena, &planner->rules) = resolved;
    index_mark(planner->arena, &planner->index, resolved.dest, MARK_RULED);
    return true;
}

bool plan_rules(struct planner *planner)
{
    /* Every tainted folder must be known before any link is judged. */
    each (rule, &planner->spec->paths)
        if (rule->access == ACCESS_RW)
            taint(planner, resolve_loosely(planner, rule->path, NULL));
    each (rule, &planner->spec->paths)
        if (rule->access != ACCESS_HIDE && !resolve_rule(planner, rule))
            return fail_within(planner->error, "%s", rule->origin.label);
    return true;
}

/* A user who names a device means it to work. */
static unsigned bind_flags(const struct resolved_rule *resolved)
{
    return (resolved->rule->access == ACCESS_RW ? MOUNT_WRITABLE : 0) |
           (resolved->rule->access == ACCESS_SOCKET ? MOUNT_SOCKET : 0) |
           (resolved->rule->access == ACCESS_DEVICE || path_within(resolved->path, "/dev")
                ? MOUNT_DEVICES
                : 0);
}

bool plan_user_mounts(struct planner *planner)
{
    each (resolved, &planner->rules) {
        struct origin origin = resolved->rule->origin;
        if (resolved->path)
            add_bind(planner, resolved->path, resolved->dest, bind_flags(resolved), origin)->rule =
                resolved->rule;
        else
            add_scratch(planner, resolved->dest, origin);
    }
    return true;
}
