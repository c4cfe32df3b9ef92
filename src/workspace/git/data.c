#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/steps.h"

/* A .git is the folder itself, a link to it, or a file that names it. */
const char *locate_data(struct survey *survey, const char *top)
{
    struct walk route = route_fix(survey, top, ".git", GIT_DATA);
    if (route.type == S_IFREG) {
        freeze(survey, route.path, GIT_DATA);
        const char *named = pointer_read(survey->arena, route.path, "gitdir: ");
        if (!named)
            survey_check_errno(survey, route.path);
        route = named ? route_fix(survey, top, named, GIT_DATA) : (struct walk){0};
    }
    if (route.type && route.type != S_IFDIR)
        freeze(survey, route.path, GIT_DATA);
    return route.type == S_IFDIR ? route.path : NULL;
}

/* Git only ever writes a commondir in COMMON/worktrees/NAME. Any other was planted. */
const char *locate_common(struct survey *survey, const char *dir)
{
    struct arena *arena = survey->arena;
    const char *file = path_join(arena, dir, "commondir");
    if (!may_exist(file))
        return dir;

    const char *above = path_parent(arena, dir), *common = path_parent(arena, above);
    const char *named = pointer_read(arena, file, "");
    const char *real = named ? real_path(arena, path_join(arena, dir, named)) : NULL;
    if (!real)
        survey_check_errno(survey, file);
    if (real && same(real, common) && same(path_name(above), "worktrees"))
        return common;
    if (is_tainted(survey->planner, file))
        watch(survey, WATCH_ABSENT, file, GIT_DATA);
    return dir;
}

bool is_in_frozen_holder(const struct git *git, const char *dir)
{
    /* Where a --ro or --rw names a path in the holder, that rule decides. */
    const char *named = table_get_above(&git->survey->named, dir);
    return table_get_above(&git->frozen_holders, dir) &&
           !(named && table_get_above(&git->frozen_holders, named));
}

/* modules/ and worktrees/ also hold the data of trees that are not here, which stays read-only. */
static void freeze_holder(struct git *git, const char *dir, const char *name)
{
    struct walk route = route_fix(git->survey, dir, name, GIT_DATA);
    if (route.type && is_open(git->survey, route.path)) {
        freeze(git->survey, route.path, GIT_DATA);
        table_add(git->arena, &git->frozen_holders, route.path);
    }
}

/* Makes a checked-out tree's data writable again, but not under a draft, which it would bypass. */
static void reopen(struct git *git, const struct repository *repository, const char *dir)
{
    struct planner *planner = git->survey->planner;
    if (!repository->points_back || planner->spec->draft || planner->spec->discard)
        return;
    const char *dest = seen_at(planner, dir);
    if (dest && !is_open(git->survey, dir) && is_in_frozen_holder(git, dir))
        add_bind(planner, dir, dest, MOUNT_WRITABLE, own_origin("--git rw"));
}

/* From a linked work tree, the main one's index must not be able to gain a nested repository. */
static void guard_main_tree(struct survey *survey, const char *common)
{
    string_list names = {0};
    if (!list_directory(survey->arena, AT_FDCWD, common, &names))
        survey_check_errno(survey, common);
    each (name, &names)
        if (same(*name, "HEAD") || same(*name, "index") || starts_with(*name, "sharedindex."))
            route_freeze(survey, common, *name, GIT_DATA);
}

static void guard_writable_data(struct git *git, const char *dir)
{
    guard_pin(git->survey->planner, dir, own_origin(GIT_DATA));
    route_freeze(git->survey, dir, "commondir", GIT_DATA);
    route_freeze(git->survey, dir, "config.worktree", GIT_DATA);
    freeze_holder(git, dir, "modules");
}

static void watch_links(struct git *git, const char *dir)
{
    if (!table_add(git->arena, &git->links_watched, dir))
        return;
    struct link_watch *added = list_push(git->arena, &git->survey->plan->git->link_watches);
    added->dir = dir;
    link_list links = links_in_data(git->arena, dir);
    each (link, &links)
        if (link->target)
            table_put(git->arena, &added->before, link->path, link->target);
}

static void watch_writable_data(struct git *git, const struct repository *repository)
{
    struct survey *survey = git->survey;
    watch_links(git, repository->dir);
    watch_links(git, repository->common);
    const char *todo = path_join(git->arena, repository->dir, "rebase-merge/git-rebase-todo");
    watch(survey, WATCH_NOTED, todo, "`git rebase --continue` runs its exec lines")->before =
        stamp_at(AT_FDCWD, todo);
    /* If the command damages .git, git next asks whether the work tree is a bare repository. */
    if (is_open(survey, repository->top) && !is_git_folder(git->arena, repository->top))
        watch(survey, WATCH_BARE, repository->top, GIT_DATA);
}

void guard_data(struct git *git, struct repository *repository)
{
    struct survey *survey = git->survey;
    const char *dir = repository->dir, *common = repository->common;
    bool linked = !same(dir, common);
    if (survey->plan->spec->git == GIT_RO && !same(dir, repository->top)) {
        freeze(survey, common, GIT_DATA);
        freeze(survey, dir, GIT_DATA);
    }

    reopen(git, repository, common);
    if (is_open(survey, common)) {
        guard_writable_data(git, common);
        freeze_holder(git, common, "worktrees");
        if (linked && !path_within(common, survey->workspace))
            guard_main_tree(survey, common);
    }
    if (linked)
        reopen(git, repository, dir);
    repository->writable = is_open(survey, dir);
    if (linked && repository->writable) {
        guard_writable_data(git, dir);
        route_freeze(survey, dir, "gitdir", GIT_DATA);
    }
    if (repository->writable)
        watch_writable_data(git, repository);
}
