#include "workspace/secrets/secrets.h"

#include "base/path.h"

enum { MAX_HIDDEN = 10000 };

bool hide(struct survey *survey, const char *path, const struct path_rule *rule,
          struct origin origin, struct repository *repository, bool tracked)
{
    if (table_get_above(&survey->hidden, path) || !guard_hide(survey->planner, path, rule, origin))
        return true;
    if (survey->plan->hidden.count == MAX_HIDDEN)
        return fail(survey->planner->error,
                    "there are more than %d files to hide, such as %s; hide their folder instead",
                    MAX_HIDDEN, path);

    *list_push(survey->arena, &survey->plan->hidden) = path;
    table_add(survey->arena, &survey->hidden, path);
    if (repository) {
        *list_push(survey->arena, &repository->hidden) = path_below(path, repository->top);
        repository->hides_tracked |= tracked;
    }
    return true;
}

/* With a filter such as git-crypt's, history has the file only in encrypted form. */
static bool has_own_filter(const struct repository *repository)
{
    each (entry, &repository->settings.active)
        if (gitconfig_is(entry, "filter.*.clean") && !same(entry->subsection, "lfs"))
            return true;
    return false;
}

/*
 * A command under --git rw can put any name in the index. So an entry for a file that was ever
 * hidden counts only if it has the file's content, and so does one that git does not keep current.
 */
static bool history_has(struct survey *survey, const struct repository *repository,
                        const struct index_entry *entry, const char *path)
{
    bool marked = mark_is_set(survey->plan->caller.state_dir, path);
    bool doubtful =
        marked || !repository->trusted || entry->unwatched || has_own_filter(repository);
    if (entry->kind != ENTRY_FILE || (doubtful && !entry_matches(entry, path)))
        return false;
    if (marked)
        *list_push(survey->arena, &survey->plan->git->memory.unmark) = path;
    return true;
}

static const struct index_entry *find_entry(struct survey *survey, struct repository *repository,
                                            const char *path)
{
    bool loaded = is_secret_name(&survey->names, path_name(path));
    return index_entry_at(loaded ? &repository->index.entries
                                 : repository_entries(survey->arena, repository),
                          path_below(path, repository->top));
}

/* A secret's name may be a link, and a password manager may serve it as a FIFO. */
static bool hide_secret(struct git *git, const char *found)
{
    struct origin origin = own_origin("a secret's name");
    struct survey *survey = git->survey;
    struct walk file = route_find(survey, path_parent(survey->arena, found), path_name(found));
    if ((file.type != S_IFREG && file.type != S_IFIFO) ||
        !path_within(file.path, survey->workspace))
        return true;

    struct repository *repository;
    if (!git_repository_around(git, file.path, &repository))
        return false;
    const struct index_entry *entry = repository ? find_entry(survey, repository, file.path) : NULL;
    if (entry && history_has(survey, repository, entry, file.path))
        return true;

    survey_remember(survey, found);
    *list_push(survey->arena, &survey->plan->git->memory.mark) = file.path;
    if (!hide(survey, file.path, NULL, origin, repository, entry != NULL))
        return false;
    /* Without the link, the next run would not know that its target is a secret. */
    if (file.links.count && table_get_above(&survey->hidden, file.path) && is_open(survey, found))
        guard_freeze(survey->planner, found, origin);
    return true;
}

bool hide_secrets(struct git *git, const struct found *found)
{
    if (!hide_by_patterns(git))
        return false;
    struct origin closed = own_origin("a folder that cannot be searched for secrets");
    each (dir, &found->closed)
        if (!hide(git->survey, *dir, NULL, closed, NULL, false))
            return false;
    each (path, &found->secrets)
        if (!hide_secret(git, *path))
            return false;
    return true;
}
