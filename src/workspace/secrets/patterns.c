#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/walk.h"
#include "workspace/glob.h"
#include "workspace/secrets/secrets.h"

struct request {
    struct git *git;
    const struct path_rule *rule;
    size_t matches;
};

static bool hide_asked(struct request *request, const char *path);

static bool hide_contents(struct request *request, const char *dir)
{
    struct survey *survey = request->git->survey;
    string_list names = {0};
    if (!list_directory(survey->arena, AT_FDCWD, dir, &names))
        return fail_errno(survey->planner->error, "list %s", dir);
    if (is_open(survey, dir))
        guard_freeze(survey->planner, dir, request->rule->origin);
    each (name, &names) {
        const char *path = path_join(survey->arena, dir, *name);
        if (!marked_at(&survey->planner->index, path, MARK_BOUND) && !hide_asked(request, path))
            return false;
    }
    return true;
}

static bool check_no_tmpfs_below(struct planner *planner, const char *path)
{
    const char *dest = seen_at(planner, path);
    if (!dest || !marked_below(&planner->index, dest, MARK_OF(MOUNT_TMPFS)))
        return true;
    each (rule, &planner->rules)
        if (!rule->path && path_within(rule->dest, dest) && !same(rule->dest, dest))
            return fail(planner->error,
                        "a hidden folder is empty and read-only, so it cannot hold the --tmpfs at "
                        "%s; make the whole folder a --tmpfs, which hides its files too",
                        rule->dest);
    return true;
}

static bool hide_asked(struct request *request, const char *path)
{
    struct survey *survey = request->git->survey;
    struct arena *arena = survey->arena;
    struct repository *repository;
    struct stat status;
    request->matches++;
    if (lstat(path, &status) < 0)
        return errno == ENOENT || fail_errno(survey->planner->error, "examine %s", path);
    if (S_ISLNK(status.st_mode) || table_get_above(&survey->hidden, path))
        return true;
    /* An empty folder in its place would also cover what a --ro or --rw shows below it. */
    if (marked_below(&survey->planner->index, path, MARK_BOUND) && seen_at(survey->planner, path))
        return hide_contents(request, path);
    if (!git_repository_around(request->git, path, &repository))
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
    return check_no_tmpfs_below(survey->planner, path) &&
           hide(survey, path, request->rule, request->rule->origin, repository, tracked);
}

/* A link that a sandbox planted must not get the system, or the workspace itself, hidden. */
static bool may_hide_target(const struct survey *survey, const struct walk *target)
{
    if (!route_is_tainted(survey, target))
        return true;
    return !path_within(survey->workspace, target->path) &&
           (path_within(target->path, survey->workspace) ||
            table_get_above(&survey->named, target->path));
}

static bool hide_match(struct request *request, const char *path)
{
    struct survey *survey = request->git->survey;
    struct walk target = route_find(survey, path_parent(survey->arena, path), path_name(path));
    if (!target.type || !may_hide_target(survey, &target))
        return true;
    if (same(target.path, survey->workspace))
        return fail(survey->planner->error, "that is the whole workspace; use --workspace none");
    if (!same(target.path, path) && is_open(survey, path))
        guard_freeze(survey->planner, path, request->rule->origin);
    return hide_asked(request, target.path);
}

/* A pattern in a profile cannot know where the caller stands, so it counts from both places. */
static bool find_matches(struct survey *survey, const struct path_rule *rule,
                         struct matches *matches)
{
    const struct plan *plan = survey->plan;
    struct arena *arena = survey->arena;
    const char *pattern = rule->path, *slash = strchr(pattern, '/');
    const char *cwd = rule->origin.kind == ORIGIN_PROJECT ? plan->spec->project : plan->caller.cwd;
    const char *workspace = plan->workspace ? plan->workspace : cwd;
    if (pattern[0] == '/') {
        const char *below = plan->workspace && !same(workspace, plan->workspace_dest)
                                ? path_below(pattern, plan->workspace_dest)
                                : NULL;
        return glob_search(arena, "/", pattern, matches, survey->planner->error) &&
               (!below || glob_search(arena, workspace, below, matches, survey->planner->error));
    }

    bool dots = starts_with(pattern, "./") || starts_with(pattern, "../") || same(pattern, ".") ||
                same(pattern, "..");
    if (dots && path_within(cwd, workspace))
        return glob_search(arena, cwd, pattern, matches, survey->planner->error);
    if (!dots && (!slash || !slash[1] || starts_with(pattern, "**/")))
        return glob_search(arena, workspace, path_join(arena, "**", pattern), matches,
                           survey->planner->error);
    return glob_search(arena, workspace, pattern, matches, survey->planner->error) &&
           (same(cwd, workspace) ||
            glob_search(arena, cwd, pattern, matches, survey->planner->error));
}

/* An absolute pattern names the image's files too, where no mount has taken their place. */
static bool hide_in_image(struct request *request)
{
    struct planner *planner = request->git->survey->planner;
    struct arena *arena = planner->arena;
    const char *top = planner->plan->image->source;
    scoped_fd root = open_direct(AT_FDCWD, top, O_PATH | O_DIRECTORY, 0);
    struct matches matches = {0};
    const char *pattern = walk_in_root(arena, root, request->rule->path, true).path + 1;
    if (*pattern && !glob_search(arena, top, pattern, &matches, planner->error))
        return false;
    each (path, &matches.paths) {
        struct walk walk = walk_in_root(arena, root, path_below(*path, top) ?: "", true);
        if (!walk.type || same(walk.path, "/") || backing_of(planner, walk.path))
            continue;
        if (marked_below(&planner->index, walk.path, MARK_ANY_MOUNT))
            return fail(planner->error, "the sandbox has files of its own in %s", walk.path);
        *list_push(arena, &planner->guards) =
            (struct mount){MOUNT_HIDE, .dest = walk.path, .origin = request->rule->origin};
        request->matches++;
    }
    return true;
}

static bool hide_by_rule(struct request *request)
{
    struct survey *survey = request->git->survey;
    struct matches matches = {0};
    if (!find_matches(survey, request->rule, &matches))
        return false;
    each (path, &matches.paths)
        if (!hide_match(request, *path))
            return false;

    if (survey->plan->image && request->rule->path[0] == '/' && !hide_in_image(request))
        return false;

    const char *quoted = text_quote(survey->arena, request->rule->path);
    each (dir, &matches.closed) {
        if (!seen_at(survey->planner, *dir))
            continue;
        survey_note(survey, "All of %s is hidden, as it cannot be searched for %s.", *dir, quoted);
        if (!hide_asked(request, *dir))
            return false;
    }
    if (!request->matches && request->rule->origin.kind == ORIGIN_FLAG)
        survey_note(survey, "--hide %s matches nothing.", quoted);
    if (!request->matches)
        note_if_list(survey, request->rule->path, request->rule->origin);
    return true;
}

bool hide_by_patterns(struct git *git)
{
    struct survey *survey = git->survey;
    each (rule, &survey->plan->spec->paths)
        if (rule->access == ACCESS_HIDE && !hide_by_rule(&(struct request){git, rule}))
            return fail_within(survey->planner->error, "%s: cannot hide %s", rule->origin.label,
                               rule->path);
    return true;
}
