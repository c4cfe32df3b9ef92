#include "mcp/calls.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/fd.h"
#include "base/path.h"
#include "mcp/answer.h"
#include "mcp/changes.h"
#include "report/report.h"

struct tool_call {
    struct tool_call *next;
    struct arena arena; /* holds the call itself too */
    struct address from;
    json_t *arguments; /* which `use` borrows from */
    size_t size;
    struct tool_use use;
    struct job job;
    bool started, withdrawn, is_structured;

    struct supervisor *supervisor; /* where it runs, unless it is show_changes */
    struct changes changes;
};

/* `use` is NULL for what comes up after the last call. */
static void record(struct calls *calls, const struct tool_use *use, struct result *result)
{
    if (calls->log < 0)
        return;
    const struct plan *plan = calls->toolbox->plan;
    string_list command = use ? tool_command(calls->toolbox, use, result->arena) : (string_list){0};
    const char *cwd = path_join(result->arena, plan->cwd, use && use->cwd ? use->cwd : "");
    bool written = report_log(calls->log, plan->spec, plan->workspace, cwd, &command, result);
    calls->log_error = written ? 0 : errno;
    if (!written)
        result_note(result, "Cannot write to %s: %s.", plan->spec->log_file, strerror(errno));
}

/* Only the model reads a call's result, and what hutch has to say is the user's business too. */
static void warn(struct calls *calls, const struct result *result)
{
    if (result->status == STATUS_SETUP_FAILED && result->message)
        outbox_say(calls->warnings, result->message);
    each (blocked, &result->blocked)
        outbox_say(calls->warnings, report_blocked(result->arena, blocked));
    each (note, &result->notes)
        outbox_say(calls->warnings, *note);
}

/* Taking a call on. */

static struct tool_call *find(const struct calls *calls, const json_t *id)
{
    struct tool_call *call = calls->first;
    while (call && (call->withdrawn || !json_equal(call->from.id, id)))
        call = call->next;
    return call;
}

static bool has_room(const struct calls *calls, size_t size, struct error *error)
{
    return (calls->count < MAX_CALLS && calls->bytes + size <= MAX_CALL_BYTES) ||
           fail(error, "too many calls are in progress; wait for their results");
}

static bool admit(struct calls *calls, const struct tool_use *use, size_t size, struct error *error)
{
    uint64_t budget = calls->toolbox->invocation->mcp.max_calls;
    if (budget && calls->accepted == budget)
        fail(error, "the budget of %" PRIu64 " calls is spent", budget);
    else if (calls->log_error)
        fail(error, "cannot write to %s: %s", calls->toolbox->invocation->spec.log_file,
             strerror(calls->log_error));
    else if (has_room(calls, size, error))
        return true;

    scoped_arena scratch = {0};
    struct result result = {.arena = &scratch};
    result_fail(&result, error);
    record(calls, use, &result);
    return false;
}

static struct tool_call *enqueue(struct calls *calls, struct address from, size_t size)
{
    struct arena arena = {0};
    struct tool_call *call = arena_alloc(&arena, sizeof *call);
    call->arena = arena;
    call->from = from;
    json_incref(from.id);
    call->size = size;
    call->job = (struct job){
        .streams = {{.fd = -1}, {ROUTE_CAPTURE}, {ROUTE_CAPTURE}, {.fd = -1}},
        .wants_evidence = true,
        .result.arena = &call->arena,
    };
    struct tool_call **last = &calls->first;
    while (*last)
        last = &(*last)->next;
    *last = call;
    calls->count++;
    calls->bytes += size;
    return call;
}

/* Running it. */

static void start(struct calls *calls, struct tool_call *call)
{
    const struct plan *plan = calls->toolbox->plan;
    struct job *job = &call->job;
    struct error error;
    if (!job->runs_nothing && !tool_prepare_job(calls->toolbox, &call->use, job, &error)) {
        result_fail(&job->result, &error);
        job->state = JOB_FINISHED;
    } else if (call->use.tool == TOOL_CHANGES) {
        changes_start(&call->changes, plan, job);
    } else {
        bool is_fresh = calls->toolbox->invocation->mcp.fresh;
        call->supervisor =
            is_fresh ? arena_alloc(&call->arena, sizeof *call->supervisor) : &calls->shared;
        if (!call->supervisor->spec)
            *call->supervisor = (struct supervisor){plan->spec, plan->context,
                                                    .is_lasting = !is_fresh, .shares_loop = true};
        supervisor_add(call->supervisor, job);
    }
}

static json_t *reply_to(struct calls *calls, struct tool_call *call)
{
    struct result *result = &call->job.result;
    if (call->job.runs_nothing)
        return result->status == STATUS_EXITED
                   ? protocol_result(call->from, json_object())
                   : protocol_error(call->from, RPC_INTERNAL_ERROR, report_json(result), "%s",
                                    result->message);
    if (call->withdrawn && result->status == STATUS_CANCELLED)
        result->message = "Cancelled by the client.";
    record(calls, &call->use, result);
    warn(calls, result);
    return call->withdrawn
               ? NULL
               : protocol_result(call->from, answer_with_result(call->use.tool, &call->job,
                                                                call->is_structured));
}

static void retire_finished(struct calls *calls)
{
    for (struct tool_call **link = &calls->first, *call; (call = *link);) {
        if (call->job.state != JOB_FINISHED) {
            link = &call->next;
            continue;
        }
        *link = call->next;
        outbox_send(calls->outbox, call->from.batch, reply_to(calls, call));
        calls->running -= call->started;
        calls->count--;
        calls->bytes -= call->size;
        fd_close(&call->job.streams[0].fd);
        fd_close(&call->job.streams[SCRIPT_FD].fd);
        json_decref(call->from.id);
        json_decref(call->arguments);
        arena_free_with_owner(call->arena);
    }
}

/* A draft, a published port and kept downloads each serve one sandbox at a time. */
static size_t most_running(const struct invocation *invocation)
{
    const struct spec *spec = &invocation->spec;
    bool exclusive = spec->draft || spec->publish.count || spec->downloads == DOWNLOADS_KEEP;
    return invocation->mcp.fresh && exclusive ? 1 : MAX_RUNNING_JOBS;
}

/*
 * Calls start in the order of their arrival, so those that run are ahead of those that wait. None
 * starts while the client is behind with its reading, which bounds the replies that pile up.
 */
static void advance(struct calls *calls)
{
    retire_finished(calls);
    while (calls->running < most_running(calls->toolbox->invocation) &&
           !outbox_is_full(calls->outbox)) {
        struct tool_call *call = calls->first;
        while (call && call->started)
            call = call->next;
        if (!call)
            return;
        call->started = true;
        calls->running++;
        start(calls, call);
        retire_finished(calls);
    }
}

void calls_add(struct calls *calls, const struct demand *demand, size_t size)
{
    struct address from = demand->from;
    struct tool_use use = {0};
    struct error error;
    json_t *refusal = NULL;
    if (find(calls, from.id))
        refusal = protocol_error(from, RPC_INVALID_REQUEST, NULL, "this id is in use");
    else if (!toolbox_find(calls->toolbox, demand->tool, &use.tool, &error))
        refusal = protocol_error(from, RPC_INVALID_PARAMS, NULL, "%s", error.text);
    else if (!tool_read_arguments(&use, demand->arguments, &error) ||
             !tool_read_meta(&use, demand->meta, &error) || !admit(calls, &use, size, &error))
        refusal = protocol_result(from, answer_with_refusal(&error));

    if (refusal) {
        outbox_send(calls->outbox, from.batch, refusal);
        return;
    }
    struct tool_call *call = enqueue(calls, from, size);
    call->use = use;
    call->arguments = json_incref(demand->arguments);
    enum structure_mode mode = calls->toolbox->invocation->mcp.structured;
    call->is_structured = use.max_output || (mode == STRUCTURE_AUTO ? !demand->shows_structure
                                                                    : mode == STRUCTURE_YES);
    /* Only one pipe keeps the exact order, which tells a model more than which stream was which. */
    if (use.tool != TOOL_CHANGES &&
        (!call->is_structured || calls->toolbox->plan->spec->merge_output))
        call->job.streams[2].route = ROUTE_MERGE;
    if (!calls->accepted++ && calls->toolbox->inherited)
        result_note(&call->job.result, "%s", calls->toolbox->inherited);
    advance(calls);
}

/* With --fresh there is no sandbox to keep, so one is built only to see that it can be. */
void calls_open_sandbox(struct calls *calls, struct address from)
{
    struct error error;
    if (has_room(calls, 0, &error))
        enqueue(calls, from, 0)->job.runs_nothing = true;
    else
        outbox_send(calls->outbox, from.batch,
                    protocol_error(from, RPC_INTERNAL_ERROR, NULL, "%s", error.text));
    advance(calls);
}

static void cancel(struct tool_call *call, int signal, int64_t grace)
{
    if (call->job.state == JOB_FINISHED)
        return;
    if (call->supervisor)
        supervisor_cancel(call->supervisor, &call->job, signal, grace);
    else
        changes_cancel(&call->changes, &call->job, signal);
}

void calls_cancel(struct calls *calls, const json_t *id)
{
    struct tool_call *call = find(calls, id);
    if (!call || call->job.runs_nothing)
        return;
    call->withdrawn = true;
    cancel(call, SIGTERM, CANCEL_GRACE);
    advance(calls);
}

void calls_cancel_all(struct calls *calls, int signal)
{
    for (struct tool_call *call = calls->first; call; call = call->next)
        if (!call->withdrawn)
            cancel(call, signal, CANCEL_GRACE);
    retire_finished(calls);
}

void calls_watch(struct calls *calls, struct loop *loop)
{
    supervisor_watch(&calls->shared, loop);
    for (struct tool_call *call = calls->first; call && call->started; call = call->next) {
        if (!call->supervisor)
            changes_watch(&call->changes, &call->job, loop);
        else if (!call->supervisor->is_lasting)
            supervisor_watch(call->supervisor, loop);
    }
}

void calls_serve(struct calls *calls)
{
    supervisor_serve(&calls->shared);
    for (struct tool_call *call = calls->first; call && call->started; call = call->next) {
        if (!call->supervisor)
            changes_serve(&call->changes, &call->job);
        else if (!call->supervisor->is_lasting)
            supervisor_serve(call->supervisor);
    }
    advance(calls);
}

void calls_close(struct calls *calls, int signal)
{
    scoped_arena scratch = {0};
    struct result last = {&scratch, STATUS_EXITED, .message = "The server has stopped."};
    supervisor_close(&calls->shared, signal, &last);
    for (struct tool_call *call = calls->first; call; call = call->next) {
        if (call->supervisor && !call->supervisor->is_lasting) {
            supervisor_close(call->supervisor, signal, &last);
        }
        cancel(call, signal, 0);
    }
    retire_finished(calls);

    if (last.notes.count) {
        record(calls, NULL, &last);
        warn(calls, &last);
    }
}
