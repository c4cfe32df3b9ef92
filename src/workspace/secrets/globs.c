/* --hide: whatever a pattern matches, whether or not git tracks it. */
#include <errno.h>
#include <fcntl.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/survey.h"
#include "workspace/glob.h"

struct request {
    struct planner *planner;
    const struct path_rule *rule;
    size_t matches;
};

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
        guard_freeze(planner, dir, own_origin(request->rule->origin.label));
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
    request->matches++;
    if (lstat(path, &status) < 0)
        return errno == ENOENT || fail_errno(planner->error, "examine %s", path);
    if (S_ISLNK(status.st_mode) || is_hidden(planner->plan, path))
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
        tracked = index_entry_at(entries, name) != NULL;
    }
    return cover(planner, request->rule, request->rule->origin.label,
                 (struct covered){repository, path, tracked});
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
        guard_freeze(planner, path, own_origin(request->rule->origin.label));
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

bool hide_by_rule(struct planner *planner, const struct path_rule *rule)
{
    struct request request = {planner, rule};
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
    if (!request.matches && rule->origin.kind == ORIGIN_FLAG)
        *list_push(planner->arena, notes) =
            arena_printf(planner->arena, "--hide %s matches nothing.", quoted);
    return true;
}
