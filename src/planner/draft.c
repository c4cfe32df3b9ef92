#include "planner/draft.h"

#include "base/path.h"
#include "base/text.h"

static bool is_host_bind(const struct mount *mount)
{
    return mount->kind == MOUNT_BIND && mount->source && !(mount->flags & MOUNT_FROM_FD);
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
    return source && dest && same(source, dest);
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

bool mounts_confine(struct plan *plan, struct arena *arena, size_t *workspace, struct error *error)
{
    bool found = false;
    each (mount, &plan->mounts) {
        if (is_host_bind(mount) && is_in_place(plan, mount)) {
            if (!found && same(mount->source, plan->workspace)) {
                *workspace = (size_t)(mount - plan->mounts.items);
                found = true;
                continue;
            }
            /* It would show the host's files. These give the same access to the draft's. */
            mount->kind = mount->flags & MOUNT_WRITABLE ? MOUNT_THAW : MOUNT_FREEZE;
        } else if (is_host_bind(mount) && is_way_around(plan, mount, arena)) {
            return fail(error,
                        "%s would let writes at %s go around the draft; make it read-only, or "
                        "leave the workspace's files at their own place",
                        mount->origin.label, mount->dest);
        }
        /* An earlier run may have removed the path from the draft. */
        if (is_guard(mount) && path_within(mount->dest, plan->workspace_dest))
            mount->flags |= MOUNT_OPTIONAL;
    }
    return found || fail(error, "a draft needs the workspace, and another mount takes its place");
}

void mounts_point_at(struct mount *workspace, const struct store *store, struct arena *arena)
{
    const char *files = path_join(arena, store->path, "files");
    if (store->method == DRAFT_COPY) {
        *workspace = (struct mount){MOUNT_BIND, workspace->flags, workspace->dest, files,
                                    .origin = workspace->origin};
        return;
    }
    workspace->kind = MOUNT_OVERLAY;
    workspace->upper = files;
    workspace->work = path_join(arena, store->path, "work");
    /* Without `volatile`, each unmount would wait until the whole file system is on disk. */
    workspace->options = "userxattr,volatile";
}
