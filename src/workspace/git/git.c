#include "workspace/git/git.h"

#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/steps.h"

static bool add_repository(struct git *git, const char *top, bool trusted);

static bool is_nested_or_secret(const struct index_entry *entry, const void *names)
{
    return entry->kind != ENTRY_FILE || is_secret_path(names, entry->path);
}

/* Gives the watch for an index as it is now, or as it is remembered if its stamp is the same. */
static struct index_watch load_index(struct git *git, struct repository *repository)
{
    enum { BYTES_FOR_ONE_EFFORT = 256 };
    struct survey *survey = git->survey;
    struct index *index = &repository->index;
    const char *dir = repository->dir;
    const struct index_record *record = table_get(&survey->old_memory.indexes_by_dir, dir);
    bool recalled = record && stamp_same(record->stamp,
                                         stamp_at(AT_FDCWD, path_join(git->arena, dir, "index")));
    index->wanted = is_nested_or_secret;
    index->context = &survey->names;
    if (recalled) {
        index->entries = record->entries;
        index->stamp = record->stamp;
    }

    bool sound = recalled || index_read(index, git->arena, dir);
    if (!sound && errno != EBADMSG)
        survey_check_errno(survey, dir);
    if (!sound && path_within(repository->top, survey->workspace))
        survey_note(survey, "Git's index in %s cannot be read (%s), so no file counts as tracked.",
                    dir, strerror(errno));
    bool settled = !index->split && stamp_is_settled(index->stamp);
    if (sound && settled) {
        survey->effort += recalled ? 0 : index->stamp.size / BYTES_FOR_ONE_EFFORT;
        *list_push(git->arena, &survey->new_memory.indexes) =
            (struct index_record){dir, index->stamp, index->entries};
    }
    return (struct index_watch){repository->top, dir,     index->hash_size,    index->stamp,
                                sound,           settled, repository->writable};
}

/* `git status` runs git in each nested repository of the index, under that one's configuration. */
static bool guard_nested(struct git *git, struct repository *repository)
{
    struct survey *survey = git->survey;
    struct index_watch index = load_index(git, repository);
    entry_list entries = repository->index.entries;
    bool sparse = false;
    each (entry, &entries)
        sparse |= entry->kind == ENTRY_FOLDER;
    /* A damaged index might name any folder, so the whole work tree is searched. */
    if (!index.was_sound && path_within(repository->top, survey->workspace))
        *list_push(git->arena, &entries) = (struct index_entry){"", ENTRY_FOLDER};

    string_list nested = {0};
    if (!repository_nested(git->arena, repository->top, &entries, &nested, survey->planner->error))
        return false;
    index.stamp_suffices &= !sparse;
    index.untracked = &repository->untracked;
    each (top, &nested)
        table_add(git->arena, &index.nested, *top);
    if (repository->writable || sparse)
        *list_push(git->arena, &survey->plan->git->index_watches) = index;

    each (top, &nested) {
        bool above = path_within(survey->workspace, *top);
        if (!above && !is_tainted(survey->planner, *top))
            continue;
        const char *name = path_below(*top, repository->top);
        if (route_fix(survey, repository->top, path_join(git->arena, name, ".git"), GIT_DATA)
                .type &&
            !add_repository(git, route_find(survey, repository->top, name).path,
                            repository->trusted))
            return false;
    }
    return true;
}

/* Linked work trees are often kept in the main one, with a .git file that could be rewritten. */
static bool guard_linked_trees(struct git *git, const struct repository *repository)
{
    struct arena *arena = git->arena;
    if (!table_add(arena, &git->trees_listed, repository->common))
        return true;
    bool has_own_settings =
        gitconfig_value(&repository->settings.active, "extensions.worktreeconfig") != NULL;
    if (has_own_settings && !load_unused_settings(git, repository->common, "config.worktree"))
        return false;
    const char *dir = path_join(arena, repository->common, "worktrees");
    string_list names = {0};
    if (!list_directory(arena, AT_FDCWD, dir, &names))
        survey_check_errno(git->survey, dir);
    each (name, &names) {
        const char *own = path_join(arena, dir, *name);
        if (has_own_settings && !load_unused_settings(git, own, "config.worktree"))
            return false;
        const char *file = pointer_read(arena, path_join(arena, own, "gitdir"), "");
        const char *top =
            file ? real_path(arena, path_parent(arena, path_join(arena, own, file))) : NULL;
        if (!top)
            survey_check_errno(git->survey, own);
        else if (is_tainted(git->survey->planner, top) &&
                 !add_repository(git, top, repository->trusted))
            return false;
    }
    return true;
}

static bool guard_repository(struct git *git, const char *top, const char *dir, bool trusted)
{
    struct survey *survey = git->survey;
    struct repository *repository = arena_alloc(git->arena, sizeof *repository);
    *repository = (struct repository){top, dir, locate_common(survey, dir), .trusted = trusted};
    *list_push(git->arena, &git->repositories) = repository;
    table_put(git->arena, &git->by_top, top, repository);
    if (trusted && !git->own) /* the first trusted one is the workspace's own */
        git->own = repository;

    bool outside = same(top, survey->workspace) && !path_within(repository->common, top);
    if (outside || is_in_frozen_holder(git, dir)) {
        /* The configuration says whose data this is. It is read again once there is a mount. */
        if (!load_repository_settings(git, repository))
            return false;
        repository->points_back = repository_points_back(git->arena, repository);
        if (outside)
            show_outside_data(survey, repository);
        repository->settings = (struct settings){0};
    }
    guard_data(git, repository);
    if (!load_repository_settings(git, repository) ||
        (repository == git->own && !load_user_settings(git)))
        return false;
    guard_all_hooks(git, repository);
    if (!guard_commands(git, repository))
        return false;

    struct git_folders *folders = arena_alloc(git->arena, sizeof *folders);
    *folders = (struct git_folders){top, dir, repository->common};
    /* --git rw would not open one that --ro shows, so no hint may say that. */
    if (trusted || is_tainted(survey->planner, top))
        *list_push(git->arena, &survey->plan->git->repositories) = folders;
    return guard_nested(git, repository) && guard_linked_trees(git, repository);
}

/* If `top` has no .git, this sees to it that it has none after the run. */
static bool add_repository(struct git *git, const char *top, bool trusted)
{
    const char *dir = table_get(&git->by_top, top) ? NULL : locate_data(git->survey, top);
    if (dir && git->repositories.count == MAX_REPOSITORIES)
        return fail(git->survey->planner->error,
                    "there are more than %d git repositories to guard; name a smaller --workspace",
                    MAX_REPOSITORIES);
    return !dir || guard_repository(git, top, dir, trusted);
}

static bool add_if_repository(struct git *git, const char *dir)
{
    return !may_exist(path_join(git->arena, dir, ".git")) || add_repository(git, dir, false);
}

bool git_repository_around(struct git *git, const char *path, struct repository **found)
{
    *found = NULL;
    for (const char *dir = path; !*found && !same(dir, "/");) {
        dir = path_parent(git->arena, dir);
        if (!table_get(&git->by_top, dir) && is_tainted(git->survey->planner, dir) &&
            !add_if_repository(git, dir))
            return false;
        *found = table_get(&git->by_top, dir);
    }
    return true;
}

/* The caller's next git command, or prompt, looks for a repository from here upward. */
static bool guard_current_directory(struct git *git)
{
    struct survey *survey = git->survey;
    for (const char *dir = survey->plan->caller.cwd;
         git->own && path_within(dir, survey->workspace) && !same(dir, survey->workspace);
         dir = path_parent(git->arena, dir)) {
        if (!add_repository(git, dir, false))
            return false;
        if (is_open(survey, dir) && !is_git_folder(git->arena, dir))
            watch(survey, WATCH_BARE, dir, GIT_DATA);
    }
    return true;
}

bool git_guard(struct git *git, const string_list *nested)
{
    struct survey *survey = git->survey;
    const char *workspace = survey->workspace, *top = survey->planner->git_top;
    if (!survey->plan->workspace && !survey->planner->rules.count)
        return true;
    if ((top && !add_repository(git, top, true)) || (!git->own && !load_user_settings(git)))
        return false;

    bool is_work_tree = git->own && same(git->own->top, workspace);
    bool is_bare = !is_work_tree && is_git_folder(git->arena, workspace);
    if ((is_bare && !guard_repository(git, workspace, workspace, false)) ||
        !guard_current_directory(git))
        return false;
    each (rule, &survey->planner->rules)
        if (rule->path && !add_if_repository(git, rule->path))
            return false;

    /* A folder of projects has no index to say which repositories matter, so all of them do. */
    for (size_t i = 0; !is_work_tree && i < nested->count; i++) {
        survey_remember(survey, nested->items[i]);
        if (!add_repository(git, path_parent(git->arena, nested->items[i]), false))
            return false;
    }
    return true;
}
