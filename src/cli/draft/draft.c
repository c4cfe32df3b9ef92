/* hutch draft: the command line, list, diff, copy and discard */
#include "cli/draft/draft.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "cli/commands.h"
#include "planner/planner.h"
#include "spec/units.h"
#include "store/draft/patch.h"
#include "store/inventory.h"
#include "store/store.h"

static bool print(struct draft_request *request, const struct buffer *text)
{
    return write_all(STDOUT_FILENO, text->bytes, text->size) ||
           fail_errno(&request->error, "write to standard output");
}

/* Only ASCII, so that nothing a command wrote can act on a terminal. */
bool print_json(struct draft_request *request, json_t *object)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    struct buffer line = {.arena = request->arena};
    buffer_printf(&line, "%s\n", text ? text : "{\"error\": \"out of memory\"}");
    free(text);
    json_decref(object);
    return print(request, &line);
}

/* False if it fails, or would not help. */
static bool become_owner(struct draft_request *request)
{
    bool helps = !request->is_owner && geteuid() != 0;
    request->is_owner = true;
    return helps && owner_assume(&request->error);
}

bool tidy_workspace(struct draft_request *request, const struct draft *draft)
{
    return clear_scratch(draft) ||
           (errno == EACCES && become_owner(request) && clear_scratch(draft)) ||
           fail_errno(&request->error, "remove the file that %s/scratch names", draft->path);
}

static bool find_changes(struct draft_request *request, struct view *view, struct changes *changes)
{
    struct error *error = &request->error;
    bool found = view_scan(view, error) && changes_find(changes, view, error);
    if ((found ? !changes->closed : error->code != EACCES) || request->is_owner || geteuid() == 0)
        return found;
    return become_owner(request) && find_changes(request, view, changes);
}

bool compare(struct draft_request *request, struct draft *draft, struct view *view,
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
    bool is_undo = undo_number(draft->name);
    /* What an undo brings back is the host's own, so nothing is held back or ignored. */
    each (change, &changes->list)
        if (is_undo && change->class == CHANGE_HELD)
            change->class = CHANGE_ORDINARY, change->held_for = NULL;
    if (!is_undo && !find_ignored(request, changes, view))
        return false;
    changes_find_moves(changes, view, request->invocation.draft.ignored);
    return find_edited_moves(request, changes, view);
}

bool open_draft(struct draft_request *request, struct draft *draft, enum draft_use use)
{
    return draft_open(draft, &request->plan, request->name, use, request->arena, &request->error);
}

/* Drafts are found by the workspace's path, and hold nothing that depends on it. */
static void say_stranded(const struct draft_request *request, const char *wanted)
{
    struct arena *arena = request->arena;
    const struct plan *plan = &request->plan;
    struct inventory inventory = {arena, plan->caller.state_dir};
    if (inventory.state_dir)
        inventory_find_stranded(&inventory);
    each (holding, &inventory.holdings) {
        string_list names = {0};
        each (item, &holding->items)
            *list_push(arena, &names) = item->name;
        if (wanted && !list_has(&names, wanted))
            continue;
        say("%s is gone, and had drafts: %s; %s", text_quote(arena, holding->workspace),
            text_join(arena, &names, ", "),
            plan->workspace ? "if it has moved here, this brings them along:"
                            : "if it has moved, `hutch draft list` there says how to get them");
        if (!plan->workspace)
            continue;
        const char *here = text_quote(arena, store_path(plan, arena, "drafts"));
        say("  (umask 77; mkdir -p %s) && mv -n %s/drafts/* %s", here,
            text_quote(arena, holding->folder), here);
    }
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

/* These are only looked at from outside, since there are many and nobody has asked for one. */
static json_t *list_undo_records(struct draft_request *request)
{
    enum { MOST_NAMED = 5 };
    struct arena *arena = request->arena;
    json_t *records = json_array();
    string_list names = undo_names(&request->plan, arena), named = {0};
    each (name, &names) {
        scoped_draft record = NO_DRAFT;
        request->name = *name;
        if (!open_draft(request, &record, USE_READ))
            continue;
        json_int_t age = time(NULL) - record.created;
        json_array_append_new(records, json_pack("{ss sI sI sI}", "name", *name, "created",
                                                 (json_int_t)record.created, "age_seconds", age,
                                                 "bytes", (json_int_t)record.kept_size));
        if (named.count < MOST_NAMED)
            *list_push(arena, &named) =
                arena_printf(arena, "%s (%s ago)", *name, age_of(arena, age));
    }
    if (named.count && !request->invocation.json && !request->invocation.quiet)
        say("`hutch draft undo` can take back %s%s", text_join(arena, &named, ", "),
            names.count > named.count
                ? arena_printf(arena, " and %zu more", names.count - named.count)
                : "");
    return records;
}

static bool list(struct draft_request *request)
{
    string_list names = {0};
    if (!draft_names(&request->plan, "drafts", request->arena, &names, &request->error))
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
        return print_json(request,
                          json_pack("{so sO so}", "workspace", json_text(request->plan.workspace),
                                    "drafts", drafts, "undo", list_undo_records(request)));
    if (names.count && !print(request, &table))
        return false;
    if (!names.count && !request->invocation.quiet) {
        say("%s has no drafts", request->plan.workspace);
        say_stranded(request, NULL);
    }
    json_decref(list_undo_records(request));
    return true;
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
        change_leader(change)->wanted |= is_wanted(&request->paths, change->path);
    each (change, &changes->list)
        change->selected = change->class != CHANGE_GIT_DATA &&
                           (change->class != CHANGE_IGNORED || request->invocation.draft.ignored) &&
                           change_leader(change)->wanted;
    return find_hunks(request, changes, &view);
}

static bool diff(struct draft_request *request)
{
    struct changes changes;
    request->is_diff = true;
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

/* copy */

static bool copy(struct draft_request *request)
{
    struct error *error = &request->error;
    const char *name = request->invocation.command.words.items[2];
    scoped_draft from = NO_DRAFT, to = NO_DRAFT;
    scoped_view view = {0};
    struct changes changes;
    if (same(name, request->name) || strchr(name, '@'))
        return fail(error, "%s cannot name the copy; give it a draft's name of its own",
                    text_quote(request->arena, name));
    if (!open_draft(request, &from, USE_BORROW) ||
        !view_open(&view, &from, request->arena, error) ||
        !find_changes(request, &view, &changes) ||
        !draft_open(&to, &request->plan, name, request->invocation.draft.force ? USE_TAKE : USE_RUN,
                    request->arena, error))
        return false;
    bool replaces = to.method != DRAFT_AUTO;
    if (replaces && !request->invocation.draft.force)
        return fail(error, "draft %s exists; --force replaces it, and its changes are lost", name);
    if (!view_clone(&view, &to, &request->plan, error)) {
        if (!replaces)
            draft_drop(&to, &(struct error){0});
        return false;
    }
    return !request->invocation.json ||
           print_json(request, json_pack("{ss ss sb}", "name", name, "from", from.name, "replaced",
                                         replaces));
}

/* discard */

static bool discard(struct draft_request *request)
{
    scoped_draft draft = NO_DRAFT;
    if (!open_draft(request, &draft, USE_DROP))
        return false;
    if (!tidy_workspace(request, &draft))
        say("%s", request->error.text);
    if (!draft_drop(&draft, &request->error))
        return false;
    return !request->invocation.json ||
           print_json(request, json_pack("{ss sb}", "name", request->name, "dropped", true));
}

/* The command line */

static const struct action {
    const char *name, *operands;
    bool (*run)(struct draft_request *request);
    size_t fewest, most;
    bool takes_stat, takes_ignored, takes_force, takes_merge;
} actions[] = {
    {"list", "", list, 0, 0},
    {"diff", " NAME [PATH...]", diff, 1, SIZE_MAX, .takes_stat = true, .takes_ignored = true},
    {"apply", " NAME [PATH...]", apply_draft, 1, SIZE_MAX, .takes_ignored = true,
     .takes_force = true, .takes_merge = true},
    {"undo", " [NAME [PATH...]]", undo_apply, 0, SIZE_MAX, .takes_force = true},
    {"copy", " FROM TO", copy, 2, 2, .takes_force = true},
    {"discard", " NAME", discard, 1, 1},
};

static bool check_usage(struct draft_request *request, const struct action *action)
{
    const struct invocation *invocation = &request->invocation;
    size_t operands = invocation->command.words.count - 1;
    const char *stray = invocation->draft.stat && !action->takes_stat         ? "stat"
                        : invocation->draft.ignored && !action->takes_ignored ? "ignored"
                        : invocation->draft.force && !action->takes_force     ? "force"
                        : invocation->draft.merge && !action->takes_merge     ? "merge"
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
    fail(&request->error, "hutch draft takes list, diff, apply or discard, and also undo or copy");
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
    if (action->run == apply_draft &&
        plan_is_in_stored_image(&request->plan, request->plan.workspace))
        return fail(&request->error,
                    "an image never changes; `hutch draft diff` gives the draft as a patch");

    const string_list *words = &request->invocation.command.words;
    request->name = words->count > 1 ? words->items[1] : NULL;
    for (size_t i = 2; i < words->count && action->run != copy; i++)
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
    if (!request.invocation.json && request.error.code == ENOENT)
        say_stranded(&request, request.name);
    return EXIT_SETUP_FAILED;
}
