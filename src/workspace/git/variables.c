/*
 * Git tells a hook which repository and index to use through variables. Without them a check that a
 * hook runs in a sandbox would look at another index than the one that is being committed.
 */
#include <fcntl.h>

#include "base/path.h"
#include "workspace/git/steps.h"

static const char origin[] = "git's variables";

static const char path_variables[] =
    "GIT_DIR GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_QUARANTINE_PATH";
static const char plain_variables[] =
    "GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_PREFIX GIT_NAMESPACE GIT_REFLOG_ACTION GIT_AUTHOR_DATE "
    "GIT_COMMITTER_DATE GIT_LITERAL_PATHSPECS GIT_NO_REPLACE_OBJECTS GIT_LFS_SKIP_SMUDGE";

/* A nested repository could be staged in this index as well as in the usual one. */
static void watch_index(struct survey *survey, const char *path)
{
    struct git_plan *git = survey->plan->git;
    const char *dir = path_parent(survey->arena, path);
    for (size_t i = 0, count = git->index_watches.count; i < count; i++) {
        struct index_watch other = git->index_watches.items[i];
        if (!same(other.dir, dir) || same(path_name(path), "index"))
            continue;
        other.name = path_name(path);
        other.before = stamp_at(AT_FDCWD, path);
        other.stamp_suffices &= stamp_is_settled(other.before);
        *list_push(survey->arena, &git->index_watches) = other;
    }
}

/* A path that cannot be seen inside is passed on all the same, so that git fails on it. */
static const char *path_inside(struct git *git, const char *name, const char *value)
{
    struct survey *survey = git->survey;
    bool is_index = same(name, "GIT_INDEX_FILE");
    struct walk found =
        route_find(survey, is_index && git->own ? git->own->top : survey->plan->caller.cwd, value);
    if (is_index)
        watch_index(survey, found.path);
    const char *dest = seen_at(survey->planner, found.path);
    if (dest)
        return value[0] == '/' ? dest : value;

    /* Git would not fail on a missing index, but take it as empty. */
    if (is_index && found.type == S_IFREG && !route_is_tainted(survey, &found))
        add_bind(survey->planner, found.path, found.path, 0, own_origin(name));
    else if (found.type)
        survey_note(survey, "%s names %s, which git cannot see inside; --ro %s shows it.", name,
                    found.path, text_quote(survey->arena, found.path));
    return found.path;
}

void pass_git_variables(struct git *git)
{
    struct plan *plan = git->survey->plan;
    for (char *const *entry = plan->caller.env; *entry; entry++) {
        if (!starts_with(*entry, "GIT_") || !strchr(*entry, '='))
            continue;
        /* A copy, because init wipes the environment that hutch started with. */
        char *value = arena_strdup(git->arena, *entry);
        const char *name = strsep(&value, "=");
        if (is_one_of(name, path_variables) && value[0])
            plan_setenv(plan, git->arena, name, path_inside(git, name, value), origin);
        else if (is_one_of(name, plain_variables))
            plan_setenv(plan, git->arena, name, value, origin);
    }
}
