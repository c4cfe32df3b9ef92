/* Decides what is hidden: the secrets that the search found, and whatever --hide matches. */
#include "workspace/secrets/secrets.h"

#include "base/path.h"
#include "workspace/git/survey.h"

bool is_hidden(const struct plan *plan, const char *path)
{
    each (hidden, &plan->hidden)
        if (path_within(path, *hidden))
            return true;
    return false;
}

bool cover(struct planner *planner, const struct path_rule *rule, const char *origin,
           struct covered covered)
{
    struct plan *plan = planner->plan;
    if (!guard_hide(planner, covered.path, rule, own_origin(origin)))
        return true;
    if (plan->hidden.count == MAX_HIDDEN)
        return fail(planner->error,
                    "there are more than %d files to hide, such as %s; hide their folder instead",
                    MAX_HIDDEN, covered.path);
    *list_push(planner->arena, &plan->hidden) = covered.path;
    if (covered.repository)
        *list_push(planner->arena, &survey_of(planner)->covered) = covered;
    return true;
}

/* Such as git-crypt's, with which history has only what it encrypted. */
static bool has_own_filter(const struct repository *repository)
{
    each (entry, &repository->config)
        if (gitconfig_is(entry, "filter.*.clean") && !same(entry->subsection, "lfs"))
            return true;
    return false;
}

/*
 * A command under --git rw can put any name in the index. So an entry for a file that was ever
 * hidden counts only if it has the file's content, and so does one that git does not keep current.
 */
static bool history_has(struct planner *planner, const struct repository *repository,
                        const struct index_entry *entry, const char *path)
{
    bool marked = mark_is_set(planner->plan->caller.state_dir, path);
    bool doubtful =
        marked || !repository->trusted || entry->unwatched || has_own_filter(repository);
    if (entry->kind != ENTRY_FILE || (doubtful && !entry_matches(entry, path)))
        return false;
    if (marked)
        *list_push(planner->arena, &survey_of(planner)->cleared) = path;
    return true;
}

static void remember(struct planner *planner, const char *path)
{
    struct git_survey *survey = survey_of(planner);
    const char *name = path_below(path, survey->workspace);
    if (!list_has(&survey->learnt.known, name))
        *list_push(planner->arena, &survey->learnt.known) = name;
}

/* A secret's name may be a link, and a password manager may serve it as a FIFO. */
static bool hide_secret(struct planner *planner, const char *found)
{
    struct git_survey *survey = survey_of(planner);
    struct arena *arena = planner->arena;
    const char *origin = "a secret's name";
    struct route file = route_find(planner, path_parent(arena, found), path_name(found));
    if ((file.type != S_IFREG && file.type != S_IFIFO) ||
        !path_within(file.path, survey->workspace))
        return true;

    struct repository *repository;
    if (!repository_around(planner, file.path, &repository))
        return false;
    const struct index_entry *entry = NULL;
    if (repository) {
        bool in_digest = is_secret_name(&survey->names, path_name(file.path));
        entry = index_entry_at(in_digest ? &repository->index.entries
                                         : repository_entries(arena, repository),
                               path_below(file.path, repository->top));
    }
    if (entry && history_has(planner, repository, entry, file.path))
        return true;

    remember(planner, found);
    *list_push(arena, &survey->untracked) = file.path;
    size_t before = planner->plan->hidden.count;
    if (!is_hidden(planner->plan, file.path) &&
        !cover(planner, NULL, origin, (struct covered){repository, file.path, entry != NULL}))
        return false;
    if (planner->plan->hidden.count > before && !same(file.path, found) && is_open(planner, found))
        guard_freeze(planner, found, own_origin(origin));
    return true;
}

static bool hide_closed(struct planner *planner, const char *dir)
{
    struct git_survey *survey = survey_of(planner);
    const char *origin = "a folder that cannot be searched for secrets";
    each (name, &survey->remembered.known) {
        const char *path = path_join(planner->arena, survey->workspace, *name);
        if (path_within(path, dir))
            remember(planner, path);
    }
    return is_hidden(planner->plan, dir) ||
           cover(planner, NULL, origin, (struct covered){.path = dir});
}

bool plan_secrets(struct planner *planner)
{
    struct git_survey *survey = survey_of(planner);
    each (rule, &planner->spec->paths)
        if (rule->access == ACCESS_HIDE && !hide_by_rule(planner, rule))
            return fail_within(planner->error, "%s: cannot hide %s", rule->origin.label,
                               rule->path);
    each (dir, &survey->closed)
        if (!hide_closed(planner, *dir))
            return false;
    each (path, &survey->secrets)
        if (!hide_secret(planner, *path))
            return false;
    if (!configure_git_inside(planner))
        return false;
    if (survey->fault.code)
        *planner->error = survey->fault;
    return !survey->fault.code;
}

static bool same_names(const string_list *left, const string_list *right)
{
    for (size_t i = 0; i < left->count && i < right->count; i++)
        if (!same(left->items[i], right->items[i]))
            return false;
    return left->count == right->count;
}

bool remember_secrets(const struct plan *plan)
{
    /* Below this, searching again is cheaper than writing the file. */
    enum { EFFORT_WORTH_SAVING = 200 };
    struct git_survey *survey = plan->git ? plan->git->survey : NULL;
    if (!survey || !survey->memory_file || survey->stored)
        return true;

    each (path, &survey->cleared)
        mark_clear(plan->caller.state_dir, *path);
    each (path, &survey->untracked)
        if (!mark_set(plan->caller.state_dir, *path))
            return false;
    bool news = !same_names(&survey->learnt.known, &survey->remembered.known);
    if (news || survey->effort >= EFFORT_WORTH_SAVING)
        survey->stored = memory_store(&survey->learnt, survey->memory_file);
    survey->stored |= !news;
    return survey->stored;
}
