/*
 * A linked work tree, a submodule and a .git that is a link keep their data outside the workspace.
 * An earlier run may have written the pointer, so the data has to vouch for the workspace.
 */
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/survey.h"

static const char origin[] = "git's data";

static void bind_data(struct planner *planner, const char *path, bool writable)
{
    add_bind(planner, path, path, writable ? MOUNT_WRITABLE : 0, own_origin(origin));
    if (writable)
        taint(planner, path);
}

/* A bare repository may have its work trees within it, and the others are not this run's. */
static void bind_parts(struct planner *planner, const struct repository *repository, bool writable)
{
    static const struct {
        const char *name;
        bool changes;
    } parts[] = {
        {"HEAD"},        {"config"},         {"hooks"},         {"info"},
        {"packed-refs"}, {"shallow"},        {"objects", true}, {"refs", true},
        {"logs", true},  {"reftable", true}, {"lfs", true},
    };
    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *path = path_join(planner->arena, repository->common, parts[i].name);
        struct stat status;
        if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
            bind_data(planner, path, writable && parts[i].changes);
    }
    if (!same(repository->dir, repository->common))
        bind_data(planner, repository->dir, writable);
}

/* Makes `name` lead to `target` inside, if it would lead to nothing. */
static void add_alias(struct planner *planner, const char *name, const char *target)
{
    const struct mount *holder = plan_mount_at(planner->plan, name);
    if (holder && holder->kind != MOUNT_TMPFS)
        return;
    each (mount, &planner->plan->mounts)
        if (path_within(mount->dest, name) ||
            (mount->kind == MOUNT_SYMLINK && path_within(name, mount->dest)))
            return;
    add_mount(planner, MOUNT_SYMLINK, name, own_origin(origin))->source = target;
}

/* The pointer may lead through a link of the host's, or start from a workspace that was moved. */
static void keep_pointers_valid(struct planner *planner, const struct repository *repository)
{
    struct arena *arena = planner->arena;
    const char *dest = planner->plan->workspace_dest;
    const char *file = path_join(arena, repository->top, ".git");
    const char *pointer = pointer_read(arena, file, "gitdir: ");
    if (pointer || (pointer = read_link(arena, AT_FDCWD, file)))
        add_alias(planner, path_clean(arena, path_join(arena, dest, pointer)), repository->dir);
    if (gitconfig_value(&repository->config, "core.worktree"))
        add_alias(planner, repository->top, dest);
}

void show_outside_data(struct planner *planner, struct repository *repository)
{
    struct plan *plan = planner->plan;
    const struct spec *spec = planner->spec;
    const char *common = repository->common, *seen = seen_at(planner, common);
    plan->git->outside = true;

    /* What a sandbox could have written vouches for nothing beyond its own reach. */
    repository->trusted = (!is_tainted(planner, repository->dir) || is_tainted(planner, common)) &&
                          repository->points_back;
    if (seen && same(seen, common) && (spec->git == GIT_RO || is_open(planner, common)))
        return;
    if (!repository->trusted) {
        if (!seen)
            *list_push(planner->arena, &plan->notes) = arena_printf(
                planner->arena,
                "Git does not work inside: .git leads to %s, and nothing there shows that it "
                "belongs to this workspace. If it does, name that folder with --ro.",
                common);
        return;
    }
    each (rule, &planner->rules)
        if (rule->path && same(rule->dest, common))
            return;

    bool drafted = spec->draft || spec->discard, writable = spec->git == GIT_RW && !drafted;
    if (spec->git == GIT_RW && drafted)
        *list_push(planner->arena, &plan->notes) = arena_printf(
            planner->arena, "Git's data is read-only: it lies in %s, beyond the draft.", common);
    if (path_within(plan->workspace, common))
        bind_parts(planner, repository, writable);
    else
        bind_data(planner, common, writable);
    keep_pointers_valid(planner, repository);
}
