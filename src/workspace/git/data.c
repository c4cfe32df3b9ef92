/* A repository's data: where it is, and which parts of it stay read-only under --git rw. */
#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/survey.h"

static const char data[] = "git's data";

/* A .git is the folder itself, a link to it, or a file that names it. */
const char *locate_data(struct planner *planner, const char *top)
{
    struct route route = route_fix(planner, top, ".git", data);
    if (route.type == S_IFREG) {
        freeze(planner, route.path, data);
        const char *named = pointer_read(planner->arena, route.path, "gitdir: ");
        if (!named)
            check_failure(planner, route.path);
        route = named ? route_fix(planner, top, named, data) : (struct route){0};
    }
    if (route.type && route.type != S_IFDIR)
        freeze(planner, route.path, data);
    return route.type == S_IFDIR ? route.path : NULL;
}

/* Git only ever writes a commondir in COMMON/worktrees/NAME. Any other was planted. */
const char *locate_common(struct planner *planner, const char *dir)
{
    struct arena *arena = planner->arena;
    const char *file = path_join(arena, dir, "commondir"), *above = path_parent(arena, dir);
    if (!stamp_at(AT_FDCWD, file).inode && is_answer(errno))
        return dir;

    const char *named = pointer_read(arena, file, ""), *common = path_parent(arena, above);
    const char *real = named ? real_path(arena, path_join(arena, dir, named)) : NULL;
    if (!real)
        check_failure(planner, file);
    if (real && same(real, common) && same(path_name(above), "worktrees"))
        return common;
    if (is_tainted(planner, file))
        watch(planner, WATCH_ABSENT, file, data);
    return dir;
}

bool is_under_lid(const struct planner *planner, const char *dir)
{
    bool found = false;
    each (lid, &survey_of(planner)->lids) {
        if (!path_within(dir, *lid))
            continue;
        each (rule, &planner->rules)
            if (rule->path && path_within(rule->path, *lid) && path_within(dir, rule->path))
                return false;
        found = true;
    }
    return found;
}

/* A second mount of the real folder would get past a draft, so there the lid stays shut. */
static void lift_lid(struct planner *planner, const struct repository *repository, const char *dir)
{
    const char *dest = seen_at(planner, dir);
    if (dest && repository->points_back && !planner->spec->draft && !planner->spec->discard &&
        !is_open(planner, dir) && is_under_lid(planner, dir))
        add_bind(planner, dir, dest, MOUNT_WRITABLE, own_origin("--git rw"));
}

/* Holds the data of other work trees, and of submodules that are not checked out. */
static void add_lid(struct planner *planner, const char *dir, const char *name)
{
    struct route route = route_fix(planner, dir, name, data);
    if (route.type && is_open(planner, route.path)) {
        freeze(planner, route.path, data);
        *list_push(planner->arena, &survey_of(planner)->lids) = route.path;
    }
}

/* From a linked work tree, the main one's index must not be able to gain a nested repository. */
static void guard_main_tree(struct planner *planner, const char *common)
{
    string_list names = {0};
    if (!list_directory(planner->arena, AT_FDCWD, common, &names))
        check_failure(planner, common);
    each (name, &names)
        if (same(*name, "HEAD") || same(*name, "index") || starts_with(*name, "sharedindex."))
            route_freeze(planner, common, *name, data);
}

static void guard_writable_data(struct planner *planner, const char *dir)
{
    guard_pin(planner, dir, own_origin(data));
    route_freeze(planner, dir, "commondir", data);
    route_freeze(planner, dir, "config.worktree", data);
    add_lid(planner, dir, "modules");
}

void guard_data(struct planner *planner, struct repository *repository)
{
    const char *dir = repository->dir, *common = repository->common;
    bool linked = !same(dir, common);
    if (planner->spec->git == GIT_RO && !same(dir, repository->top)) {
        freeze(planner, common, data);
        freeze(planner, dir, data);
    }

    lift_lid(planner, repository, common);
    if (is_open(planner, common)) {
        guard_writable_data(planner, common);
        add_lid(planner, common, "worktrees");
        if (linked && !path_within(common, survey_of(planner)->workspace))
            guard_main_tree(planner, common);
    }
    if (linked)
        lift_lid(planner, repository, dir);
    repository->writable = is_open(planner, dir);
    if (linked && repository->writable) {
        guard_writable_data(planner, dir);
        route_freeze(planner, dir, "gitdir", data);
    }

    if (repository->writable) {
        repository->links = repository_links(planner->arena, repository);
        const char *todo = path_join(planner->arena, dir, "rebase-merge/git-rebase-todo");
        watch(planner, WATCH_NOTED, todo, "`git rebase --continue` runs its exec lines")->before =
            stamp_at(AT_FDCWD, todo);
        /* If the command spoils the data, git next asks whether the work tree itself is some. */
        if (is_open(planner, repository->top) && !is_git_folder(planner->arena, repository->top))
            watch(planner, WATCH_BARE, repository->top, data);
    }
}
