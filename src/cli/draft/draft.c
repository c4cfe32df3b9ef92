/* hutch draft list, diff, apply and discard */
#include "cli/draft/draft.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "cli/commands.h"
#include "planner/planner.h"
#include "spec/units.h"
#include "store/draft/patch.h"

static bool print(struct draft_request *request, const struct buffer *text)
{
    return write_all(STDOUT_FILENO, text->bytes, text->size) ||
           fail_errno(&request->error, "write to standard output");
}

/* Only ASCII, so that nothing a command wrote can act on a terminal. */
static bool print_json(struct draft_request *request, json_t *object)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    struct buffer line = {.arena = request->arena};
    buffer_printf(&line, "%s\n", text ? text : "{\"error\": \"out of memory\"}");
    free(text);
    json_decref(object);
    return print(request, &line);
}

static bool find_changes(struct draft_request *request, struct view *view, struct changes *changes)
{
    struct error *error = &request->error;
    bool found = view_scan(view, error) && changes_find(changes, view, error);
    if ((found ? !changes->closed : error->code != EACCES) || request->is_owner || geteuid() == 0)
        return found;
    request->is_owner = true;
    return owner_assume(error) && find_changes(request, view, changes);
}

static bool compare(struct draft_request *request, struct draft *draft, struct view *view,
                    struct changes *changes)
{
    if (!view_open(view, draft, request->arena, &request->error))
        return false;
    /* A secret that came after the last run is a secret too. */
    string_list hidden = hidden_paths(&request->plan, request->arena);
    records_add(&view->hidden, request->arena, &hidden, 0);
    if (!find_changes(request, view, changes))
        return false;

    each (path, &request->paths) {
        struct pair pair;
        if (!view_look(view, *path, &pair, &request->error))
            return false;
        if (!pair.host.st_mode && !pair.draft.st_mode && !records_find(&view->bases, *path))
            return fail(&request->error, "neither the workspace nor draft %s has %s", draft->name,
                        *path);
    }
    changes_hold(changes, view, &request->plan);
    return find_ignored(request, changes);
}

static bool open_draft(struct draft_request *request, struct draft *draft, enum draft_use use)
{
    return draft_open(draft, &request->plan, request->name, use, request->arena, &request->error);
}

/* list */

static const char *age_of(struct arena *arena, long long age)
{
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };
    return age < MINUTE    ? arena_printf(arena, "%llds", MAX(age, 0))
           : age < HOUR    ? arena_printf(arena, "%lldm", age / MINUTE)
           : age < 2 * DAY ? arena_printf(arena, "%lldh", age / HOUR)
                           : arena_printf(arena, "%lldd", age / DAY);
}

/* Ends the draft's line of the table, and gives the same facts as JSON. */
static json_t *describe(struct draft_request *request, struct buffer *table)
{
    struct arena *arena = request->arena;
    scoped_draft draft = NO_DRAFT;
    scoped_view view = {0};
    struct changes changes;
    if (!open_draft(request, &draft, USE_READ) || !compare(request, &draft, &view, &changes)) {
        buffer_printf(table, "%s\n", text_escape(arena, request->error.text));
        return json_pack("{ss so}", "name", request->name, "error", json_text(request->error.text));
    }
    json_int_t age = time(NULL) - draft.created, bytes = (json_int_t)side_size(&view.files, "");
    json_int_t count = 0, ignored = 0;
    each (change, &changes.list)
        *(change->class == CHANGE_IGNORED ? &ignored : &count) += change_counts(change);
    bool in_use = draft_is_in_use(&draft);

    buffer_printf(table, "%5s  %7s  %7lld%s%s%s\n", age_of(arena, age),
                  format_rough_size(arena, (uint64_t)bytes), count,
                  ignored ? arena_printf(arena, "  and %lld ignored", ignored) : "",
                  draft.method == DRAFT_COPY ? "  (a copy)" : "", in_use ? "  (in use)" : "");
    return json_pack("{ss ss sb sI sI sI sI sI}", "name", draft.name, "method",
                     method_name(draft.method), "in_use", in_use, "created",
                     (json_int_t)draft.created, "age_seconds", age, "bytes", bytes, "changes",
                     count, "ignored", ignored);
}

static bool list(struct draft_request *request)
{
    string_list names = {0};
    if (!draft_names(&request->plan, request->arena, &names, &request->error))
        return false;
    int width = (int)strlen("NAME");
    each (name, &names)
        width = MAX(width, (int)strlen(*name));

    json_auto_t *drafts = json_array();
    struct buffer table = {.arena = request->arena};
    buffer_printf(&table, "%-*s  %5s  %7s  %7s\n", width, "NAME", "AGE", "SIZE", "CHANGES");
    each (name, &names) {
        request->name = *name;
        buffer_printf(&table, "%-*s  ", width, *name);
        json_array_append_new(drafts, describe(request, &table));
    }

    if (request->invocation.json)
        return print_json(request, json_pack("{so sO}", "workspace",
                                             json_text(request->plan.workspace), "drafts", drafts));
    if (!names.count && !request->invocation.quiet)
        say("%s has no drafts", request->plan.workspace);
    return !names.count || print(request, &table);
}

/* diff */

/* The draft is let go before anything is printed, so that a pager holds up nobody. */
static bool read_diff(struct draft_request *request, struct changes *changes)
{
    scoped_draft draft = NO_DRAFT;
    scoped_view view = {0};
    if (!open_draft(request, &draft, USE_READ) || !compare(request, &draft, &view, changes))
        return false;
    each (change, &changes->list)
        change->selected = change->class != CHANGE_GIT_DATA &&
                           (change->class != CHANGE_IGNORED || request->invocation.draft.ignored) &&
                           is_wanted(&request->paths, change->path);
    return find_hunks(request, changes, &view);
}

static bool diff(struct draft_request *request)
{
    struct changes changes;
    if (!read_diff(request, &changes))
        return false;
    if (request->invocation.json)
        return print_json(request, json_of_changes(request, &changes));

    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");
    struct patch_style style = {.stat = request->invocation.draft.stat,
                                .terminal = isatty(STDOUT_FILENO)};
    style.colour = style.terminal && !(no_colour && *no_colour) && !(term && same(term, "dumb"));
    struct buffer patch = {.arena = request->arena};
    patch_write(&patch, &changes, style);
    return print(request, &patch);
}

/* apply */

static struct applied account_for(const struct draft_request *request,
                                  const struct changes *changes)
{
    struct arena *arena = request->arena;
    struct applied applied = {0};
    each (change, &changes->list) {
        if (!change_counts(change))
            continue;
        if (change->selected)
            *list_push(arena, &applied.paths) = change->path;
        if (change->selected && change->conflict)
            *list_push(arena, &applied.conflicts) = change->path;
        if (!change->selected && change->class == CHANGE_HELD)
            *list_push(arena, &applied.held) = change->held_at;
        applied.ignored += !change->selected && change->class == CHANGE_IGNORED;
        applied.remaining += !change->selected;
    }
    sort_names(&applied.held);
    return applied;
}

static bool refuse(struct draft_request *request, struct applied *applied)
{
    struct arena *arena = request->arena;
    applied->remaining += applied->paths.count;
    applied->paths.count = 0;
    request->exit_code = EXIT_CONFLICT;
    fail(&request->error,
         "nothing was applied, because %s changed on the host as well; merge by hand, name the "
         "other paths, or let the draft win with --force",
         count_of(arena, applied->conflicts.count, "path"));
    if (request->invocation.json)
        return print_json(request, json_of_applied(request, applied));
    each (path, &applied->conflicts)
        say("conflict: %s", text_quote(arena, *path));
    say("%s", request->error.text);
    return true;
}

static bool print_applied(struct draft_request *request, const struct applied *applied)
{
    struct arena *arena = request->arena;
    const char *name = request->name;
    *request->error.text = '\0';
    if (request->invocation.json)
        return print_json(request, json_of_applied(request, applied));
    if (request->invocation.quiet)
        return true;

    const char *count = count_of(arena, applied->paths.count, "change");
    if (applied->dropped)
        say("applied %s and dropped draft %s", count, name);
    else
        say("applied %s; draft %s still has %zu", count, name, applied->remaining);
    each (path, &applied->held)
        say("held back: %s; review it, and name it to apply it", text_quote(arena, *path));
    if (applied->ignored)
        say("%s left out; --ignored takes them, and `hutch draft discard %s` drops them",
            count_of(arena, applied->ignored, "ignored file"), name);
    return true;
}

static bool apply(struct draft_request *request)
{
    struct error *error = &request->error;
    scoped_draft draft = NO_DRAFT;
    scoped_view view = {0};
    struct changes changes;
    /* Another draft's apply must not come between the search for conflicts and the writing. */
    scoped_fd turn =
        open_draft(request, &draft, USE_CHANGE) ? draft_lock_workspace(&draft, error) : -1;
    if (turn < 0 || !compare(request, &draft, &view, &changes) || !view_save(&view, error) ||
        (draft.since && !draft_set_since(&draft, 0, error)) ||
        !changes_select(&changes, &request->paths, request->invocation.draft.ignored, error))
        return false;

    struct applied applied = account_for(request, &changes);
    if (applied.conflicts.count && !request->invocation.draft.force)
        return refuse(request, &applied);
    if (!changes_apply(&changes, &view, error))
        return fail_hint(error,
                         "every file is whole, and another `hutch draft apply` goes on from here");
    applied.dropped = !applied.remaining;
    if (applied.dropped ? draft_drop(&draft, error) : view_settle(&view, error))
        return print_applied(request, &applied);
    return fail_within(error, "the changes were applied");
}

/* discard */

static bool discard(struct draft_request *request)
{
    scoped_draft draft = NO_DRAFT;
    if (!open_draft(request, &draft, USE_DROP) || !draft_drop(&draft, &request->error))
        return false;
    return !request->invocation.json ||
           print_json(request, json_pack("{ss sb}", "name", request->name, "dropped", true));
}

/* The command line */

static const struct action {
    const char *name, *operands;
    bool (*run)(struct draft_request *request);
    size_t fewest, most;
    bool takes_stat, takes_ignored, takes_force;
} actions[] = {
    {"list", "", list, 0, 0},
    {"diff", " NAME [PATH...]", diff, 1, SIZE_MAX, .takes_stat = true, .takes_ignored = true},
    {"apply", " NAME [PATH...]", apply, 1, SIZE_MAX, .takes_ignored = true, .takes_force = true},
    {"discard", " NAME", discard, 1, 1},
};

static bool check_usage(struct draft_request *request, const struct action *action)
{
    const struct invocation *invocation = &request->invocation;
    size_t operands = invocation->command.words.count - 1;
    const char *stray = invocation->draft.stat && !action->takes_stat         ? "stat"
                        : invocation->draft.ignored && !action->takes_ignored ? "ignored"
                        : invocation->draft.force && !action->takes_force     ? "force"
                                                                              : NULL;
    if (stray)
        return fail(&request->error, "hutch draft %s does not take --%s", action->name, stray);
    return (operands >= action->fewest && operands <= action->most) ||
           fail(&request->error, "usage: hutch draft %s%s", action->name, action->operands);
}

static const struct action *find_action(struct draft_request *request)
{
    const char *word =
        request->invocation.command.words.count ? request->invocation.command.words.items[0] : "";
    string_list names = {0};
    for (const struct action *action = actions; action < actions + COUNT(actions); action++) {
        if (same(word, action->name))
            return check_usage(request, action) ? action : NULL;
        *list_push(request->arena, &names) = action->name;
    }
    const char *nearest = text_nearest(word, &names);
    fail(&request->error, "hutch draft takes list, diff, apply or discard");
    if (nearest)
        fail_hint(&request->error, "did you mean %s?", nearest);
    return NULL;
}

/* The path need not exist on the host, and a link in the workspace stands for itself. */
static bool add_path(struct draft_request *request, const char *word)
{
    struct arena *arena = request->arena;
    const char *workspace = request->plan.workspace, *cwd = request->plan.caller.cwd;
    const char *from = cwd && path_within(cwd, workspace) ? cwd : workspace;
    const char *path = path_clean(arena, path_join(arena, from, word));
    const char *inside = *word ? path_below(path, workspace) : NULL;
    for (const char *above = path; *word && !inside && !same(above, "/");) {
        const char *real = real_path(arena, above);
        inside = real && same(real, workspace) ? path_below(path, above) : NULL;
        above = path_parent(arena, above);
    }
    if (!inside)
        return fail(&request->error, "%s is not in the workspace %s", text_quote(arena, word),
                    workspace);
    *list_push(arena, &request->paths) = inside;
    return true;
}

/* To review a draft it takes a whole plan, which knows today's secrets and what git would run. */
static bool make_plan(struct draft_request *request, const struct action *action)
{
    struct spec *spec = arena_alloc(request->arena, sizeof *spec);
    *spec = request->invocation.spec;
    struct context *context = arena_alloc(request->arena, sizeof *context);
    *context = context_here(request->arena, &request->invocation);
    context->command = (struct command_line){0};
    spec->toolchains = TOOLCHAINS_NONE;
    if (spec->no_workspace)
        return fail(&request->error, "drafts belong to a workspace; name it with --workspace DIR");
    if (!(action->run == discard ? plan_locate : plan_make)(&request->plan, spec, context,
                                                            request->arena, &request->error))
        return false;

    const string_list *words = &request->invocation.command.words;
    request->name = words->count > 1 ? words->items[1] : NULL;
    for (size_t i = 2; i < words->count; i++)
        if (!add_path(request, words->items[i]))
            return false;
    return true;
}

int command_draft(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct draft_request request = {arena, *invocation};
    if (fault)
        request.error = *fault;

    /* What is staged for git must be readable to a sandbox that runs as the workspace's owner. */
    umask(022);
    const struct action *action = fault ? NULL : find_action(&request);
    if (action && make_plan(&request, action) && action->run(&request))
        return request.exit_code;
    if (!request.invocation.json ||
        !print_json(&request, json_pack("{so}", "error", json_text(request.error.text))))
        say("%s", request.error.text);
    return EXIT_SETUP_FAILED;
}
