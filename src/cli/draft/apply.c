/* hutch draft apply and undo */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/draft/draft.h"
#include "spec/units.h"
#include "store/draft/patch.h"

static void account_for(struct applied *applied, struct changes *changes, struct arena *arena)
{
    each (change, &changes->list) {
        const struct change *leader = change_leader(change);
        bool stays = change->selected && change->unseen && !change->after.mode;
        if (!change_counts(change))
            continue;
        if (change->selected)
            *list_push(arena, stays ? &applied->kept : &applied->paths) = change->path;
        if (change->selected && change->conflict)
            *list_push(arena, &applied->conflicts) = change->path;
        if (change->selected && change->conflict && !stays)
            *list_push(arena, &applied->replaced) = change->path;
        applied->git_conflicts +=
            change->selected && change->conflict && change->class == CHANGE_GIT_DATA;
        if (change->selected)
            continue;
        if (change->too_deep)
            applied->too_deep = change->path;
        else if (change->class == CHANGE_HELD)
            *list_push(arena, &applied->held) = change->held_at;
        else if (leader->wanted && leader->barred)
            *list_push(arena, &applied->waiting) = change->path;
        applied->ignored += change->class == CHANGE_IGNORED;
        applied->remaining++;
    }
    sort_names(&applied->held);
}

/* The first few, for a line that need not name them all. */
static const char *some_of(struct arena *arena, const string_list *paths)
{
    enum { MOST_NAMED = 3 };
    string_list quoted = {0};
    for (size_t i = 0; i < paths->count && i < MOST_NAMED; i++)
        *list_push(arena, &quoted) = text_quote(arena, paths->items[i]);
    const char *text = text_join(arena, &quoted, ", ");
    return paths->count > MOST_NAMED
               ? arena_printf(arena, "%s and %zu more", text, paths->count - MOST_NAMED)
               : text;
}

/* The start of a command for that repository. */
static const char *git_for(const struct draft_request *request, const char *git_folder)
{
    struct arena *arena = request->arena;
    const char *path = path_join(arena, request->plan.workspace, git_folder);
    if (!request->invocation.spec.workspace.path && same(git_folder, ".git"))
        return "git";
    /* A submodule's data lies in another's .git, and git can be run right there. */
    return arena_printf(
        arena, "git -C %s",
        text_quote(arena, *in_git_folder(git_folder) ? path : path_parent(arena, path)));
}

/* The draft's git answers from inside a sandbox, and the host's checks each object that it gets. */
static void say_how_to_fetch(const struct draft_request *request, const char *git_folder,
                             const char *branch)
{
    struct arena *arena = request->arena;
    const char *git = git_for(request, git_folder), *place = "";
    if (!same(git, "git"))
        place = arena_printf(arena, " --workspace %s", text_quote(arena, request->plan.workspace));
    /* Git refuses some of the places where a draft's name can have a dot. */
    char *remote = arena_printf(arena, "draft/%s", request->name);
    for (char *dot; (dot = strchr(remote, '.'));)
        *dot = '-';
    const char *server =
        arena_printf(arena, "hutch run --draft %s%s git upload-pack", request->name, place);
    say("  %s fetch --upload-pack %s . '+refs/heads/*:refs/remotes/%s/*' "
        "+HEAD:refs/remotes/%s/HEAD",
        git, text_quote(arena, server), remote, remote);
    say("  %s merge %s", git, text_quote(arena, path_join(arena, remote, branch)));
}

/* One branch of each repository stands for all. Without any, the commits may be on a bare HEAD. */
static void advise_on_commits(const struct draft_request *request, const struct changes *changes)
{
    static const char *const signs[] = {"refs/heads/", "objects/"};
    struct arena *arena = request->arena;
    struct table advised = {0};
    for (size_t i = 0; i < COUNT(signs); i++)
        each (change, &changes->list) {
            const char *rest = in_git_folder(change->path);
            if (!change->selected || change->class != CHANGE_GIT_DATA ||
                !S_ISREG(change->after.mode) || !starts_with(rest, signs[i]))
                continue;
            const char *folder =
                arena_strndup(arena, change->path, (size_t)(rest - 1 - change->path));
            if (!advised.count)
                say("to keep the commits of both sides, once no sandbox has the draft:");
            if (table_add(arena, &advised, folder))
                say_how_to_fetch(request, folder, i ? "HEAD" : rest + strlen(signs[i]));
        }
    if (advised.count)
        say("then apply what the draft did not commit, by its paths, and discard the draft");
}

/* The commit that the host has for a ref, in its own file or among the packed ones, or NULL. */
static const char *commit_of(struct view *view, const char *git_folder, const char *ref)
{
    struct arena *arena = view->arena;
    scoped_fd own = content_open(&view->host, path_join(arena, git_folder, ref), S_IFREG);
    if (own >= 0)
        return read_all(arena, own, 256, NULL);
    scoped_arena scratch = {0};
    scoped_fd all = content_open(&view->host, path_join(arena, git_folder, "packed-refs"), S_IFREG);
    const char *text = all < 0 ? NULL : read_all(&scratch, all, 64 * MIB, NULL);
    const char *at = text ? strstr(text, arena_printf(arena, " %s\n", ref)) : NULL;
    while (at && at > text && at[-1] != '\n')
        at--;
    return at ? arena_strndup(arena, at, strcspn(at, " ")) : NULL;
}

/* Before the writing: --force replaces the reflog too, so nothing else would name these commits. */
static void note_replaced_branches(const struct draft_request *request, struct applied *applied,
                                   const struct changes *changes, struct view *view)
{
    each (change, &changes->list) {
        /* A branch that the host has packed shows its conflict only in other files. */
        if (!change->selected || !applied->git_conflicts || change->class != CHANGE_GIT_DATA)
            continue;
        const char *ref = strstr(change->path, "/refs/heads/");
        if (!ref || strstr(change->path, "/logs/refs/heads/"))
            continue;
        const char *folder = arena_strndup(view->arena, change->path, (size_t)(ref - change->path));
        const char *text = commit_of(view, folder, ref + 1);
        if (text && strspn(text, "0123456789abcdef") >= 40)
            *list_push(view->arena, &applied->branches) = arena_printf(
                view->arena, "%s was at %.12s; to keep its commits: %s branch was-%.7s %.12s",
                text_quote(view->arena, change->path), text, git_for(request, folder), text, text);
    }
}

static bool refuse(struct draft_request *request, const struct changes *changes,
                   struct applied *applied)
{
    struct arena *arena = request->arena;
    bool is_undo = undo_number(request->name);
    applied->remaining += applied->paths.count + applied->kept.count;
    applied->paths.count = applied->kept.count = applied->merges.count = 0;
    request->exit_code = EXIT_CONFLICT;
    fail(&request->error,
         "nothing was %s, because %s changed on the host %s; %sname the other paths, or let the %s "
         "win with --force%s",
         is_undo ? "undone" : "applied", count_of(arena, applied->conflicts.count, "path"),
         is_undo ? "since the apply" : "as well",
         is_undo                           ? ""
         : applied->git_conflicts          ? "fetch its commits with git, "
         : request->invocation.draft.merge ? "merge by hand, "
                                           : "try --merge, ",
         is_undo ? "old files" : "draft",
         applied->git_conflicts ? ", which can take your own commits off their branch" : "");
    if (request->invocation.json)
        return print_json(request, json_of_applied(request, applied));
    each (path, &applied->conflicts)
        say("conflict: %s", text_quote(arena, *path));
    say("%s", request->error.text);
    if (applied->git_conflicts && !is_undo)
        advise_on_commits(request, changes);
    return true;
}

static const char *command_for(const struct draft_request *request, const char *action,
                               const char *name)
{
    struct arena *arena = request->arena;
    const char *command = arena_printf(arena, "hutch draft %s %s", action, name);
    return request->invocation.spec.workspace.path
               ? arena_printf(arena, "%s --workspace %s", command,
                              text_quote(arena, request->plan.workspace))
               : command;
}

static void say_outcome(const struct draft_request *request, const struct applied *applied)
{
    const char *name = request->name,
               *count = count_of(request->arena, applied->paths.count, "change");
    const char *undo = applied->undo;
    if (undo_number(name)) {
        say("undid %s of %s%s", count, name,
            undo ? arena_printf(request->arena, ", and kept what that replaced as draft %s", undo)
                 : "");
        return;
    }
    const char *way_back = undo ? arena_printf(request->arena, " (to take it back: %s)",
                                               command_for(request, "undo", undo))
                                : "";
    if (applied->dropped)
        say("applied %s and dropped draft %s%s", count, name, way_back);
    else if (!applied->remaining)
        say("applied %s; the sandbox goes on in draft %s%s", count, name, way_back);
    else
        say("applied %s; draft %s still has %zu%s", count, name, applied->remaining, way_back);
}

static bool print_applied(struct draft_request *request, const struct applied *applied)
{
    struct arena *arena = request->arena;
    *request->error.text = '\0';
    if (request->invocation.json)
        return print_json(request, json_of_applied(request, applied));
    if (request->invocation.quiet)
        return true;

    say_outcome(request, applied);
    each (path, &applied->replaced)
        say("replaced the host's change: %s", text_quote(arena, *path));
    each (line, &applied->branches)
        say("%s", *line);
    each (merge, &applied->merges)
        say("merged: %s%s", text_quote(arena, merge->target->path),
            merge->from_commit ? ", against the last commit before the run" : "");
    each (path, &applied->held)
        say("held back: %s; review it, and name it to apply it", text_quote(arena, *path));
    if (applied->waiting.count)
        say("left until what is held back is applied too: %s", some_of(arena, &applied->waiting));
    if (applied->kept.count)
        say("not deleted, since the draft never saw it: %s", some_of(arena, &applied->kept));
    if (applied->too_large.count)
        say("too large to keep for an undo: %s", some_of(arena, &applied->too_large));
    if (applied->too_deep)
        say("too deep to apply: %.*s...; a run in the draft can move it", SHOWN_OF_DEEP_PATH,
            applied->too_deep);
    if (applied->top_mode)
        say("the draft gave the workspace itself mode %03o, which is never applied; chmod does "
            "that",
            applied->top_mode & ALLPERMS);
    if (applied->ignored)
        say("%s left out; --ignored takes them, and `%s` drops them",
            count_of(arena, applied->ignored, "ignored file"),
            command_for(request, "discard", request->name));
    return true;
}

/* Not even --force deletes a file that the draft never saw. */
static bool check_replacements(const struct changes *changes, struct error *error)
{
    each (change, &changes->list)
        for (size_t i = change->inner;
             change->selected && change->unseen && change->after.mode && i; i--)
            if (change[i].unseen)
                return fail(error,
                            "cannot replace the directory %s, because the draft never saw %s; move "
                            "that away, or name the other paths",
                            change->path, change[i].path);
    return true;
}

static bool write_changes(struct draft_request *request, struct changes *changes, struct view *view,
                          struct applied *applied)
{
    struct error *error = &request->error;
    bool any = false;
    each (change, &changes->list)
        any |= change_is_written(change);
    if (!any)
        return true;
    each (merge, &applied->merges)
        if (!merge_into_draft(merge, view, error))
            return false;

    scoped_undo undo = {NO_DRAFT};
    if (!undo_begin(&undo, changes, view, &request->plan, error))
        return false;
    bool done = changes_apply(changes, view, &undo, error);
    undo_end(&undo, &request->plan);
    applied->undo = undo.is_needed ? undo.draft.name : NULL;
    applied->too_large = undo.too_large;
    return done || fail_hint(error, "every file is whole, and the same command goes on from here");
}

bool apply_draft(struct draft_request *request)
{
    struct error *error = &request->error;
    const struct draft_arguments *arguments = &request->invocation.draft;
    scoped_draft draft = NO_DRAFT;
    scoped_view view = {0};
    struct changes changes;
    struct applied applied = {0};
    /* Another draft's apply must not come between the search for conflicts and the writing. */
    scoped_fd turn =
        open_draft(request, &draft, USE_BORROW) ? draft_take_turn(&request->plan, error) : -1;
    if (turn < 0 || !tidy_workspace(request, &draft) ||
        !compare(request, &draft, &view, &changes) ||
        (!draft.is_mounted && !view_add_whiteouts(&view, error)) || !view_save(&view, error) ||
        (draft.since && !draft.is_mounted && !draft_set_since(&draft, 0, error)) ||
        !changes_select(&changes, &request->paths, arguments->ignored, error) ||
        (arguments->merge && !find_merges(request, &changes, &view, &applied.merges)))
        return false;

    account_for(&applied, &changes, request->arena);
    applied.top_mode = changes.top_mode;
    if (applied.conflicts.count && !arguments->force)
        return refuse(request, &changes, &applied);
    note_replaced_branches(request, &applied, &changes, &view);
    if (!check_replacements(&changes, error) || !write_changes(request, &changes, &view, &applied))
        return false;
    applied.dropped = !applied.remaining && !draft.is_mounted;
    if (applied.dropped ? draft_drop(&draft, error) : view_settle(&view, error))
        return print_applied(request, &applied);
    return fail_within(error, "the changes were applied");
}

bool undo_apply(struct draft_request *request)
{
    const char *wanted = request->name;
    string_list names = undo_names(&request->plan, request->arena);
    each (name, &names) {
        if (!wanted || same(*name, wanted) ||
            starts_with(*name, arena_printf(request->arena, "%s@", wanted))) {
            request->name = *name;
            return apply_draft(request);
        }
    }
    fail(&request->error, "%s has no apply %sto undo", request->plan.workspace,
         wanted ? arena_printf(request->arena, "of %s ", text_quote(request->arena, wanted)) : "");
    return fail_hint(&request->error, "`hutch draft list` shows those of the last %d days",
                     UNDO_DAYS);
}
