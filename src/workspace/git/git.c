/* Finds the repositories in reach, and closes each way of planting code in them. */
#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "spec/places.h"
#include "workspace/git/survey.h"

static const char data[] = "git's data";

static bool add_repository(struct planner *planner, const char *top, bool trusted,
                           struct repository **added);

static bool every_run_needs(const struct index_entry *entry, const void *names)
{
    return entry->kind != ENTRY_FILE || is_secret_name(names, path_name(entry->path));
}

static const struct digest *recall_index(struct planner *planner, const char *dir)
{
    each (digest, &survey_of(planner)->remembered.digests)
        if (same(digest->dir, dir) &&
            stamp_same(digest->stamp, stamp_at(AT_FDCWD, path_join(planner->arena, dir, "index"))))
            return digest;
    return NULL;
}

static void load_index(struct planner *planner, struct repository *repository)
{
    enum { BYTES_FOR_ONE_EFFORT = 256 };
    struct git_survey *survey = survey_of(planner);
    struct index *index = &repository->index;
    const struct digest *digest = recall_index(planner, repository->dir);
    index->wanted = every_run_needs;
    index->context = &survey->names;
    if (digest) {
        index->entries = digest->entries;
        index->stamp = digest->stamp;
    }
    repository->index_is_sound = digest || index_read(index, planner->arena, repository->dir);
    if (!repository->index_is_sound && errno != EBADMSG)
        check_failure(planner, repository->dir);
    repository->index_is_settled = !index->split && stamp_is_settled(index->stamp);
    each (entry, &index->entries)
        repository->sparse |= entry->kind == ENTRY_FOLDER;
    if (!repository->index_is_sound || !repository->index_is_settled)
        return;
    survey->effort += digest ? 0 : index->stamp.size / BYTES_FOR_ONE_EFFORT;
    *list_push(planner->arena, &survey->learnt.digests) =
        (struct digest){repository->dir, index->stamp, index->entries};
}

/* `git status` runs git in each nested repository of the index, under that one's configuration. */
static bool guard_nested(struct planner *planner, struct repository *repository)
{
    load_index(planner, repository);
    entry_list entries = repository->index.entries;
    if (!repository->index_is_sound &&
        path_within(repository->top, survey_of(planner)->workspace)) {
        *list_push(planner->arena, &planner->plan->notes) = arena_printf(
            planner->arena, "Git's index in %s cannot be read (%s), so no file counts as tracked.",
            repository->dir, strerror(errno));
        *list_push(planner->arena, &entries) = (struct index_entry){"", ENTRY_FOLDER};
    }
    if (!repository_nested(planner->arena, repository->top, &entries, &repository->nested,
                           planner->error))
        return false;

    each (top, &repository->nested) {
        bool above = path_within(survey_of(planner)->workspace, *top);
        if (!above && !is_tainted(planner, *top))
            continue;
        const char *name = path_below(*top, repository->top);
        struct route route =
            route_fix(planner, repository->top, path_join(planner->arena, name, ".git"), data);
        if (route.type && !add_repository(planner, route_find(planner, repository->top, name).path,
                                          repository->trusted, NULL))
            return false;
    }
    return true;
}

/* Linked work trees are often kept in the main one, with a .git file that could be rewritten. */
static bool guard_linked_trees(struct planner *planner, const struct repository *repository)
{
    struct arena *arena = planner->arena;
    const char *dir = path_join(arena, repository->common, "worktrees");
    string_list names = {0};
    if (!list_directory(arena, AT_FDCWD, dir, &names))
        check_failure(planner, dir);
    each (name, &names) {
        const char *own = path_join(arena, dir, *name);
        const char *file = pointer_read(arena, path_join(arena, own, "gitdir"), "");
        const char *top =
            file ? real_path(arena, path_parent(arena, path_join(arena, own, file))) : NULL;
        if (!top)
            check_failure(planner, own);
        else if (is_tainted(planner, top) &&
                 !add_repository(planner, top, repository->trusted, NULL))
            return false;
    }
    return true;
}

static bool guard_repository(struct planner *planner, struct repository *repository)
{
    struct git_survey *survey = survey_of(planner);
    const char *workspace = survey_of(planner)->workspace;
    bool outside = same(repository->top, workspace) && !path_within(repository->common, workspace);
    if (outside || is_under_lid(planner, repository->dir)) {
        /* Read once to see whose it is, and again below, when there is something to guard. */
        if (!load_repository_config(planner, repository))
            return false;
        repository->points_back = repository_points_back(planner->arena, repository);
        if (outside)
            show_outside_data(planner, repository);
        repository->config = repository->any_config = (config_list){0};
    }
    guard_data(planner, repository);
    if (!load_repository_config(planner, repository) ||
        (repository == survey->own && !load_user_config(planner)))
        return false;
    guard_programs(planner, repository);
    return guard_nested(planner, repository) && guard_linked_trees(planner, repository);
}

static struct repository *new_repository(struct planner *planner, const char *top, const char *dir)
{
    struct repository *repository = arena_alloc(planner->arena, sizeof *repository);
    *repository = (struct repository){top, dir, locate_common(planner, dir)};
    *list_push(planner->arena, &planner->plan->git->repositories) = repository;
    return repository;
}

/* Where `top` has no .git, it must have none after the run. `*added` is NULL then. */
static bool add_repository(struct planner *planner, const char *top, bool trusted,
                           struct repository **added)
{
    struct git_plan *git = planner->plan->git;
    struct repository *repository = NULL;
    each (known, &git->repositories)
        if (same((*known)->top, top))
            repository = *known;

    const char *dir = repository ? NULL : locate_data(planner, top);
    if (dir && git->repositories.count == MAX_REPOSITORIES)
        return fail(planner->error,
                    "there are more than %d git repositories to guard; name a smaller --workspace",
                    MAX_REPOSITORIES);
    if (dir) {
        repository = new_repository(planner, top, dir);
        repository->trusted = trusted;
    }
    if (added)
        *added = repository;
    return !dir || guard_repository(planner, repository);
}

static bool has_git(struct planner *planner, const char *dir)
{
    return stamp_at(AT_FDCWD, path_join(planner->arena, dir, ".git")).inode || !is_answer(errno);
}

bool repository_around(struct planner *planner, const char *path, struct repository **found)
{
    *found = NULL;
    for (const char *dir = path; !*found && !same(dir, "/");) {
        dir = path_parent(planner->arena, dir);
        each (known, &planner->plan->git->repositories)
            if (same((*known)->top, dir))
                *found = *known;
        if (!*found && is_tainted(planner, dir) && has_git(planner, dir) &&
            !add_repository(planner, dir, false, found))
            return false;
    }
    return true;
}

static bool guard_own(struct planner *planner)
{
    struct git_survey *survey = survey_of(planner);
    const char *workspace = survey_of(planner)->workspace;
    if (planner->git_top && !add_repository(planner, planner->git_top, true, &survey->own))
        return false;
    if (!survey->own && !load_user_config(planner))
        return false;
    bool at_top = survey->own && same(survey->own->top, workspace);
    return at_top || !is_git_folder(planner->arena, workspace) ||
           guard_repository(planner, new_repository(planner, workspace, workspace));
}

/* The caller's next git command, or prompt, looks for a repository from here upward. */
static bool guard_current_directory(struct planner *planner)
{
    const char *workspace = survey_of(planner)->workspace;
    for (const char *dir = planner->plan->caller.cwd;
         survey_of(planner)->own && path_within(dir, workspace) && !same(dir, workspace);
         dir = path_parent(planner->arena, dir)) {
        if (!add_repository(planner, dir, false, NULL))
            return false;
        if (is_open(planner, dir) && !is_git_folder(planner->arena, dir))
            watch(planner, WATCH_BARE, dir, data);
    }
    return true;
}

/* A folder of projects has no index to say which of them matter, and neither has a --rw. */
static bool guard_others(struct planner *planner)
{
    struct git_survey *survey = survey_of(planner);
    const char *workspace = survey_of(planner)->workspace;
    each (rule, &planner->rules)
        if (rule->rule->access == ACCESS_RW && has_git(planner, rule->path) &&
            !add_repository(planner, rule->path, false, NULL))
            return false;
    if (survey->own && same(survey->own->top, workspace))
        return true;

    each (path, &survey->nested) {
        *list_push(planner->arena, &survey->learnt.known) = path_below(*path, workspace);
        if (!add_repository(planner, path_parent(planner->arena, *path), false, NULL))
            return false;
    }
    return true;
}

bool plan_git(struct planner *planner)
{
    struct plan *plan = planner->plan;
    struct arena *arena = planner->arena;
    plan->git = arena_alloc(arena, sizeof *plan->git);
    struct git_survey *survey = plan->git->survey = arena_alloc(arena, sizeof *survey);
    survey->workspace = plan->workspace ? plan->workspace : "/dev/null";
    secret_names_load(&survey->names, arena);
    if (!plan->workspace)
        return !planner->rules.count || (load_user_config(planner) && guard_others(planner));

    const char *state = place_workspace_state(arena, plan->caller.state_dir, plan->workspace);
    survey->memory_file = path_join(arena, state, "search");
    if (!memory_load(&survey->remembered, arena, survey->memory_file))
        check_failure(planner, survey->memory_file);
    if (!search_workspace(planner))
        return false;
    watch_notable_files(planner);
    return guard_own(planner) && guard_current_directory(planner) && guard_others(planner);
}
