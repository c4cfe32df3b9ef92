/* Turns a plain run's mounts into those of a draft, which catches all writes to the workspace. */
#include "store/draft/draft.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "planner/steps.h"

static bool check_plan(const struct plan *plan, struct error *error)
{
    const struct spec *spec = plan->spec;
    if (spec->draft && spec->discard)
        return fail(error, "--draft keeps the changes and --discard drops them; give only one");
    if (!plan->workspace)
        return fail(error, "a draft needs a workspace; leave out --workspace none");
    if (path_within(plan->caller.state_dir, plan->workspace))
        return fail(error,
                    "drafts are kept in %s, which lies in the workspace; set XDG_STATE_HOME to a "
                    "folder outside it",
                    plan->caller.state_dir);
    if (spec->git == GIT_RW && plan->git && plan->git->outside)
        return fail(error,
                    "git's data for %s lies outside it, where a draft cannot catch the writes; "
                    "leave out --git rw, and commit after `hutch draft apply`",
                    plan->workspace);
    return true;
}

static bool is_guard(const struct mount *mount)
{
    return mount->kind == MOUNT_FREEZE || mount->kind == MOUNT_THAW || mount->kind == MOUNT_HIDE ||
           mount->kind == MOUNT_PIN;
}

/* Whether the bind shows the workspace, or a part of it, just where the draft does. */
static bool is_in_place(const struct plan *plan, const struct mount *bind)
{
    const char *source = path_below(bind->source, plan->workspace);
    const char *dest = path_below(bind->dest, plan->workspace_dest);
    /* A socket has no content for the draft to hold, and does not answer through an overlay. */
    return source && dest && same(source, dest) && !(bind->flags & MOUNT_SOCKET);
}

/* Whether the real workspace could be written through this bind once the draft is mounted. */
static bool is_way_around(const struct plan *plan, const struct mount *bind, struct arena *arena)
{
    if (!(bind->flags & MOUNT_WRITABLE))
        return false;
    const char *rest = path_below(plan->workspace, bind->source);
    if (rest)
        return !same(path_join(arena, bind->dest, rest), plan->workspace_dest);
    return path_within(bind->source, plan->workspace);
}

/* Keeps the other mounts from going around the workspace's own mount, and returns that one. */
static struct mount *confine_mounts(struct plan *plan, struct arena *arena, struct error *error)
{
    struct mount *workspace = NULL;
    each (mount, &plan->mounts) {
        if (mount->kind == MOUNT_BIND && is_in_place(plan, mount)) {
            if (!workspace && same(mount->source, plan->workspace)) {
                workspace = mount;
                continue;
            }
            /* A bind would show the host's files. A guard gives the same access to the draft's. */
            mount->kind = mount->flags & MOUNT_WRITABLE ? MOUNT_THAW : MOUNT_FREEZE;
        } else if (mount->kind == MOUNT_BIND && is_way_around(plan, mount, arena)) {
            fail(error,
                 "%s would let writes at %s go around the draft; make it read-only, or "
                 "leave the workspace's files at their own place",
                 mount->origin.label, mount->dest);
            return NULL;
        }
        /* An earlier run may have removed the path from the draft. */
        if (is_guard(mount) && path_within(mount->dest, plan->workspace_dest))
            mount->flags |= MOUNT_OPTIONAL;
    }
    if (!workspace)
        fail(error, "a draft needs the workspace, and another mount takes its place");
    return workspace;
}

static bool check_sockets(const struct plan *plan, struct error *error)
{
    each (mount, &plan->mounts)
        if (mount->flags & MOUNT_SOCKET && path_within(mount->dest, plan->workspace_dest))
            return fail(error,
                        "%s: a draft that is a copy has no place for a socket; show it elsewhere, "
                        "as in %s:/run/%s",
                        mount->origin.label, mount->source, path_name(mount->source));
    return true;
}

bool plan_draft(struct planner *planner)
{
    struct plan *plan = planner->plan;
    const struct spec *spec = planner->spec;
    if (!spec->draft && !spec->discard)
        return true;
    struct draft draft;
    enum draft_method method;
    struct mount *mount = check_plan(plan, planner->error)
                              ? confine_mounts(plan, planner->arena, planner->error)
                              : NULL;
    if (!mount || !draft_peek(&draft, plan, planner->arena, planner->error) ||
        !draft_choose_method(&draft, plan, &method, planner->error))
        return false;

    mount->origin = spec_origin(spec, spec->draft ? "draft" : "discard");
    const char *files = path_join(planner->arena, draft.path, "files");
    if (method == DRAFT_COPY) {
        mount->source = files;
        return check_sockets(plan, planner->error);
    }
    mount->kind = MOUNT_OVERLAY;
    mount->upper = files;
    mount->work = path_join(planner->arena, draft.path, "work");
    /* Without `volatile`, each unmount would wait until the whole file system is on disk. */
    mount->options = "userxattr,volatile";
    return true;
}
