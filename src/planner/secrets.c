/* Decides what is hidden: the secrets that the search found, and whatever --hide matches. */
#include "planner/secrets.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "git/glob.h"
#include "planner/git_survey.h"

/* `rule` is NULL for what nobody had to ask for. */
struct request {
    struct planner *planner;
    const struct path_rule *rule;
    const char *origin;
    size_t count;
};

static bool is_hidden(const struct plan *plan, const char *path)
{
    each (hidden, &plan->hidden)
        if (path_within(path, *hidden))
            return true;
    return false;
}

static bool cover(struct request *request, struct covered covered)
{
    struct planner *planner = request->planner;
    struct plan *plan = planner->plan;
    if (!guard_hide(planner, covered.path, request->rule, request->origin))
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

static const struct index_entry *entry_of(const entry_list *entries, const char *name)
{
    const struct index_entry *entry = index_find(entries, name);
    return entry && same(entry->path, name) ? entry : NULL;
}

/* Whether a --ro, a --rw or the like shows something below this folder, or just this path. */
static bool has_mount(const struct plan *plan, const char *path, bool below)
{
    each (mount, &plan->mounts) {
        const char *rest = mount->kind == MOUNT_BIND ? path_below(mount->source, path) : NULL;
        if (rest && (rest[0] != '\0') == below)
            return true;
    }
    return false;
}

static bool hide_asked(struct request *request, const char *path);

static bool hide_contents(struct request *request, const char *dir)
{
    struct planner *planner = request->planner;
    string_list names = {0};
    if (!list_directory(planner->arena, AT_FDCWD, dir, &names))
        return fail_errno(planner->error, "list %s", dir);
    if (is_open(planner, dir))
        guard_freeze(planner, dir, request->origin);
    each (name, &names) {
        const char *path = path_join(planner->arena, dir, *name);
        if (!has_mount(planner->plan, path, false) && !hide_asked(request, path))
            return false;
    }
    return true;
}

static bool hide_asked(struct request *request, const char *path)
{
    struct planner *planner = request->planner;
    struct arena *arena = planner->arena;
    struct repository *repository;
    struct stat status;
    request->count++;
    if (is_hidden(planner->plan, path) || lstat(path, &status) < 0 || S_ISLNK(status.st_mode))
        return true;
    if (has_mount(planner->plan, path, true) && seen_at(planner, path))
        return hide_contents(request, path);
    if (!repository_around(planner, path, &repository))
        return false;

    bool tracked = false;
    if (repository && repository->writable) {
        const entry_list *entries = repository_entries(arena, repository);
        const char *name = path_below(path, repository->top);
        /* Git would take the tracked files of an emptied folder as deleted, and commit that. */
        if (S_ISDIR(status.st_mode) && index_find(entries, arena_printf(arena, "%s/", name)))
            return hide_contents(request, path);
        tracked = entry_of(entries, name) != NULL;
    }
    return cover(request, (struct covered){repository, path, tracked});
}

/* A link that a sandbox planted must not get the system, or the workspace itself, hidden. */
static bool may_hide_through_link(const struct planner *planner, struct route target)
{
    const char *workspace = survey_of(planner)->workspace;
    if (!target.steered)
        return true;
    if (path_within(workspace, target.path))
        return false;
    each (rule, &planner->rules)
        if (rule->path && path_within(target.path, rule->path))
            return true;
    return path_within(target.path, workspace);
}

static bool hide_match(struct request *request, const char *path)
{
    struct planner *planner = request->planner;
    struct route target = route_find(planner, path_parent(planner->arena, path), path_name(path));
    if (!target.type || !may_hide_through_link(planner, target))
        return true;
    if (same(target.path, survey_of(planner)->workspace))
        return fail(planner->error, "that is the whole workspace; use --workspace none");
    if (!same(target.path, path) && is_open(planner, path))
        guard_freeze(planner, path, request->origin);
    return hide_asked(request, target.path);
}

/* A pattern in a profile cannot know where the caller stands, so it counts from both places. */
static bool find_matches(struct planner *planner, const char *pattern, struct matches *matches)
{
    const struct plan *plan = planner->plan;
    struct arena *arena = planner->arena;
    const char *slash = strchr(pattern, '/'), *cwd = plan->caller.cwd;
    const char *workspace = plan->workspace ? plan->workspace : cwd;
    if (pattern[0] == '/') {
        const char *below = plan->workspace && !same(workspace, plan->workspace_dest)
                                ? path_below(pattern, plan->workspace_dest)
                                : NULL;
        return glob_search(arena, "/", pattern, matches, planner->error) &&
               (!below || glob_search(arena, workspace, below, matches, planner->error));
    }

    bool dots = starts_with(pattern, "./") || starts_with(pattern, "../") || same(pattern, ".") ||
                same(pattern, "..");
    if (dots && path_within(cwd, workspace))
        return glob_search(arena, cwd, pattern, matches, planner->error);
    if (!dots && (!slash || !slash[1] || starts_with(pattern, "**/")))
        return glob_search(arena, workspace, path_join(arena, "**", pattern), matches,
                           planner->error);
    return glob_search(arena, workspace, pattern, matches, planner->error) &&
           (same(cwd, workspace) || glob_search(arena, cwd, pattern, matches, planner->error));
}

static bool hide_by_rule(struct planner *planner, const struct path_rule *rule)
{
    struct request request = {planner, rule, rule->origin};
    string_list *notes = &planner->plan->notes;
    struct matches matches = {0};
    if (!find_matches(planner, rule->path, &matches))
        return false;
    each (path, &matches.paths)
        if (!hide_match(&request, *path))
            return false;

    const char *quoted = text_quote(planner->arena, rule->path);
    each (dir, &matches.closed) {
        if (!seen_at(planner, *dir))
            continue;
        *list_push(planner->arena, notes) = arena_printf(
            planner->arena, "All of %s is hidden, as it cannot be searched for %s.", *dir, quoted);
        if (!hide_asked(&request, *dir))
            return false;
    }
    if (!request.count && starts_with(rule->origin, "--"))
        *list_push(planner->arena, notes) =
            arena_printf(planner->arena, "--hide %s matches nothing.", quoted);
    return true;
}

/*
 * A command under --git rw can put any name in the index. So an entry for a file that was ever
 * hidden counts only if it has the file's content, and so does one that git does not keep current.
 */
static bool history_has(const struct planner *planner, const struct repository *repository,
                        const struct index_entry *entry, const char *path)
{
    const struct git_survey *survey = survey_of(planner);
    bool doubtful = !repository->trusted || entry->unwatched ||
                    list_has(&survey->remembered.known, path_below(path, survey->workspace));
    return entry->kind == ENTRY_FILE && (!doubtful || entry_matches(entry, path));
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
    struct request request = {planner, NULL, "a secret's name"};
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
        entry =
            entry_of(in_digest ? &repository->index.entries : repository_entries(arena, repository),
                     path_below(file.path, repository->top));
    }
    if (entry && history_has(planner, repository, entry, file.path))
        return true;

    remember(planner, found);
    remember(planner, file.path);
    size_t before = planner->plan->hidden.count;
    if (!is_hidden(planner->plan, file.path) &&
        !cover(&request, (struct covered){repository, file.path, entry != NULL}))
        return false;
    if (planner->plan->hidden.count > before && !same(file.path, found) && is_open(planner, found))
        guard_freeze(planner, found, request.origin);
    return true;
}

static bool hide_closed(struct planner *planner, const char *dir)
{
    struct git_survey *survey = survey_of(planner);
    struct request request = {planner, NULL, "a folder that cannot be searched for secrets"};
    each (name, &survey->remembered.known) {
        const char *path = path_join(planner->arena, survey->workspace, *name);
        if (path_within(path, dir))
            remember(planner, path);
    }
    return is_hidden(planner->plan, dir) || cover(&request, (struct covered){.path = dir});
}

bool plan_secrets(struct planner *planner)
{
    struct git_survey *survey = survey_of(planner);
    each (rule, &planner->spec->paths)
        if (rule->access == ACCESS_HIDE && !hide_by_rule(planner, rule))
            return fail_within(planner->error, "%s: cannot hide %s", rule->origin, rule->path);
    each (dir, &survey->closed)
        if (!hide_closed(planner, *dir))
            return false;
    each (path, &survey->secrets)
        if (!hide_secret(planner, *path))
            return false;
    return configure_git_inside(planner);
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

    bool news = !same_names(&survey->learnt.known, &survey->remembered.known);
    if (news || survey->effort >= EFFORT_WORTH_SAVING)
        survey->stored = memory_store(&survey->learnt, survey->memory_file);
    return survey->stored || !news;
}
