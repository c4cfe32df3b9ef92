#include "mcp/calls.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "base/fd.h"
#include "base/path.h"
#include "mcp/answer.h"
#include "mcp/changes.h"
#include "mcp/command.h"
#include "mcp/overflow.h"
#include "report/mask.h"
#include "report/report.h"

/* A client that asks for progress renews its own timeout with each notification. */
static const int64_t progress_interval = SECOND;

struct tool_call {
    struct tool_call *next;
    struct arena arena; /* holds the call itself too */
    struct address from;
    json_t *arguments; /* which `use` borrows from */
    size_t size;
    struct tool_use use;
    bool started, withdrawn, is_structured;
    int64_t next_progress, progress;
    bool can_elicit;
    uint64_t ticket; /* if it was answered with a question, and has not come again */

    struct runner runner; /* its job holds the result, whatever the tool */
    struct changes changes;
    struct look look;
    struct overflow overflow;
    json_t *refusal; /* the answer to a look that could not be taken */
};

/* `use` is NULL for what comes up after the last call. */
static void record(struct calls *calls, const struct tool_use *use, struct result *result)
{
    if (calls->log < 0)
        return;
    const struct plan *plan = calls->toolbox->plan;
    string_list command = use ? tool_command(calls->toolbox, use, result->arena) : (string_list){0};
    const char *cwd = path_join(result->arena, plan->cwd, use && use->cwd ? use->cwd : "");
    const struct joined *joined = calls->toolbox->joined;
    bool written = report_log(calls->log, joined ? &joined->logged : plan->spec,
                              joined ? joined->workspace : plan->workspace, cwd, &command, result);
    calls->log_error = written ? 0 : errno;
    if (!written)
        result_note(result, "Cannot write to %s: %s.", plan->spec->log_file, strerror(errno));
}

/* Only the model reads a call's result, and what hutch has to say is the user's business too. */
static void warn(struct calls *calls, struct result *result)
{
    mask_keys_in_result(calls->toolbox->plan->spec, result);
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
    while (call && (call->withdrawn || call->ticket || !json_equal(call->from.id, id)))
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
    runner_init(&call->runner, &call->arena);
    overflow_init(&call->overflow, &call->arena);
    struct tool_call **last = &calls->first;
    while (*last)
        last = &(*last)->next;
    *last = call;
    calls->count++;
    calls->bytes += size;
    return call;
}

/* Running it. */

static bool is_look(const struct tool_call *call)
{
    return call->use.tool == TOOL_JOB || call->use.in_background;
}

static bool start_look(struct calls *calls, struct tool_call *call, struct error *error)
{
    const struct tool_use *use = &call->use;
    struct backgrounds *all = &calls->backgrounds;
    struct background *job = use->in_background
                                 ? background_add(all, calls->toolbox, use, call->arguments, error)
                                 : background_find(all, use->job, error);
    if (!job || !look_begin(&call->look, job, use, error))
        return false;
    if (use->in_background)
        runner_start(&job->runner, calls->toolbox, &calls->live.supervisor);
    else if (use->input.size || use->kill) /* what is typed can do as much as a command */
        record(calls, use, &(struct result){&call->arena, STATUS_EXITED});
    return true;
}

static void refuse_look(struct tool_call *call, const struct error *error)
{
    call->refusal = answer_with_refusal(error);
    call->runner.job.state = JOB_FINISHED;
}

static void start(struct calls *calls, struct tool_call *call)
{
    struct job *job = &call->runner.job;
    struct error error;
    if (is_look(call)) {
        if (!start_look(calls, call, &error))
            refuse_look(call, &error);
    } else if (!job->runs_nothing && !tool_prepare_job(calls->toolbox, &call->use, job, &error)) {
        result_fail(&job->result, &error);
        job->state = JOB_FINISHED;
    } else if (call->use.tool == TOOL_CHANGES) {
        changes_start(&call->changes, calls->toolbox->plan, job);
    } else {
        runner_start(&call->runner, calls->toolbox, &calls->live.supervisor);
    }
}

static bool is_looking(const struct tool_call *call)
{
    return call->look.job && call->runner.job.state != JOB_FINISHED;
}

static bool is_diffing(const struct tool_call *call)
{
    return call->use.tool == TOOL_CHANGES && call->runner.job.state == JOB_RUNNING;
}

/* The job that the call is at. */
static struct runner *runner_of(struct tool_call *call)
{
    return call->overflow.path ? &call->overflow.runner : &call->runner;
}

/* Takes the call's next step, if it has one. */
static bool is_done(struct calls *calls, struct tool_call *call)
{
    struct job *job = &call->runner.job;
    struct overflow *overflow = &call->overflow;
    if (is_looking(call) && clock_now() >= look_ends(&call->look)) {
        look_take(&call->look, capture_limit(calls->toolbox->plan->spec), &job->result,
                  &overflow->whole);
        job->state = JOB_FINISHED;
    }
    if (job->state == JOB_FINISHED && (job->result.out.truncated || job->result.err.truncated) &&
        overflow->whole.size && !overflow->path && !call->withdrawn && !calls->is_stopping &&
        !calls->toolbox->invocation->mcp.fresh)
        overflow_start(overflow, ++calls->outputs_kept, calls->toolbox, &calls->live.supervisor);
    return runner_of(call)->job.state == JOB_FINISHED;
}

/* What hutch exec needs besides the name, or why that was not taken. */
static json_t *describe_place(const struct calls *calls)
{
    const char *workspace = calls->live.address.workspace;
    return json_pack("{s:o*, s:o*}", "workspace", workspace ? json_text(workspace) : NULL,
                     "unnamed", calls->unnamed ? json_text(calls->unnamed) : NULL);
}

static json_t *reply_to(struct calls *calls, struct tool_call *call)
{
    struct result *result = &call->runner.job.result;
    if (call->runner.job.runs_nothing)
        return result->status == STATUS_EXITED
                   ? protocol_result(call->from, describe_place(calls))
                   : protocol_error(call->from, RPC_INTERNAL_ERROR, report_json(result), "%s",
                                    result->message);
    if (call->withdrawn && result->status == STATUS_CANCELLED)
        result->message = "Cancelled by the client.";
    if (!is_look(call)) {
        record(calls, &call->use, result);
        warn(calls, result);
    }
    if (call->overflow.path) {
        warn(calls, &call->overflow.runner.job.result);
        overflow_report(&call->overflow, result);
    }
    if (call->withdrawn)
        return NULL;
    json_t *answer = call->refusal ? json_incref(call->refusal)
                     : is_look(call)
                         ? answer_with_job(&call->look, result, call->is_structured)
                         : answer_with_result(&call->use, &call->runner.job, call->is_structured);
    return protocol_result(call->from, answer);
}

static void serve_backgrounds(struct calls *calls)
{
    for (struct background *job = calls->backgrounds.first; job; job = job->next) {
        background_serve(job);
        if (background_has_ended(job) && !job->is_recorded) {
            struct result *result = &job->runner.job.result;
            job->is_recorded = true;
            result->out.written = job->log.total;
            if (job->was_killed && result->status == STATUS_CANCELLED)
                result->message = "Killed by the job tool.";
            record(calls, &job->use, result);
            warn(calls, result);
        }
    }
}

/* Nothing says whose connection a question is about, so any call in progress may carry it. */
static void put_question(struct calls *calls)
{
    struct tool_call *call = calls->first;
    while (call && !(call->can_elicit && call->started && !call->withdrawn && !call->ticket &&
                     (is_look(call) || call->runner.job.state == JOB_RUNNING)))
        call = call->next;
    if (call && !calls->is_stopping)
        call->ticket = elicit_by_reply(&calls->elicitation, calls->outbox, call->from);
}

static void retire_finished(struct calls *calls)
{
    serve_backgrounds(calls);
    put_question(calls);
    for (struct tool_call **link = &calls->first, *call; (call = *link);) {
        if (!is_done(calls, call)) {
            link = &call->next;
            continue;
        }
        *link = call->next;
        if (call->ticket)
            elicit_keep_reply(&calls->elicitation, call->ticket, reply_to(calls, call));
        else
            outbox_send(calls->outbox, call->from.batch, reply_to(calls, call));
        calls->running -= call->started;
        calls->count--;
        calls->bytes -= call->size;
        runner_free(&call->runner);
        runner_free(&call->overflow.runner);
        look_free(&call->look);
        json_decref(call->refusal);
        json_decref(call->use.progress_token);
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

static size_t own_jobs(const struct calls *calls)
{
    return calls->running + backgrounds_running(&calls->backgrounds);
}

/*
 * A model sends calls in a batch, and means them in that order. So a file is written before any
 * later call runs, and read before a later write. Calls to one named shell take turns too.
 */
static bool must_precede(const struct tool_use *earlier, const struct tool_use *use)
{
    return (changes_file(earlier->tool) && use->tool != TOOL_JOB) ||
           (earlier->tool == TOOL_READ && changes_file(use->tool)) ||
           (earlier->shell && use->shell && same(earlier->shell, use->shell));
}

static bool awaits_turn(const struct calls *calls, const struct tool_call *call)
{
    const struct tool_call *other = calls->first;
    while (other != call && !must_precede(&other->use, &call->use))
        other = other->next;
    return other != call;
}

/*
 * Calls start in the order of their arrival. None starts while the client is behind with its
 * reading, which bounds the replies that pile up.
 */
static void advance(struct calls *calls)
{
    retire_finished(calls);
    while (own_jobs(calls) + calls->live.running < most_running(calls->toolbox->invocation) &&
           !outbox_is_full(calls->outbox)) {
        struct tool_call *call = calls->first;
        while (call && (call->started || awaits_turn(calls, call)))
            call = call->next;
        if (!call)
            return;
        call->started = true;
        calls->running++;
        start(calls, call);
        retire_finished(calls);
    }
}

/* A call that comes again after a question takes the place of the first, and runs nothing. */
static void resume(struct calls *calls, const struct demand *demand)
{
    uint64_t ticket = elicit_take_retry(&calls->elicitation, demand);
    struct tool_call *call = calls->first;
    while (call && !(ticket && call->ticket == ticket))
        call = call->next;
    if (!call) {
        outbox_send(calls->outbox, demand->from.batch,
                    elicit_claim_reply(&calls->elicitation, ticket, demand->from)
                        ?: protocol_error(demand->from, RPC_INVALID_PARAMS, NULL,
                                          "no call waits with this requestState"));
        return;
    }
    json_decref(call->from.id);
    json_decref(call->use.progress_token);
    call->from = demand->from;
    json_incref(call->from.id);
    call->use.progress_token = json_incref(json_object_get(demand->meta, "progressToken"));
    call->ticket = 0;
    advance(calls);
}

void calls_add(struct calls *calls, const struct demand *demand, size_t size)
{
    struct address from = demand->from;
    struct tool_use use = {0};
    struct error error;
    json_t *refusal = NULL;
    if (demand->ticket && !find(calls, from.id)) {
        resume(calls, demand);
        return;
    }
    if (find(calls, from.id))
        refusal = protocol_error(from, RPC_INVALID_REQUEST, NULL, "this id is in use");
    else if (!toolbox_find(calls->toolbox, demand->tool, &use.tool, &error))
        refusal = protocol_error(from, RPC_INVALID_PARAMS, NULL, "%s", error.text);
    else if (!tool_read_arguments(calls->toolbox, &use, demand->arguments, &error) ||
             !tool_read_meta(&use, demand->meta, &error) || !admit(calls, &use, size, &error))
        refusal = protocol_result(from, answer_with_refusal(&error));

    if (refusal) {
        outbox_send(calls->outbox, from.batch, refusal);
        return;
    }
    struct tool_call *call = enqueue(calls, from, size);
    if (use.cwd && is_one_of(use.cwd, "~ ~/*"))
        use.cwd = arena_printf(&call->arena, "%s%s", calls->toolbox->plan->home, use.cwd + 1);
    call->use = use;
    call->can_elicit = demand->can_elicit;
    calls->elicitation.questions.can_be_heard |= demand->can_elicit;
    json_incref(use.progress_token);
    call->next_progress = clock_now() + progress_interval;
    call->arguments = json_incref(demand->arguments);
    enum structure_mode mode = calls->toolbox->invocation->mcp.structured;
    call->is_structured = use.max_output || (mode == STRUCTURE_AUTO ? !demand->shows_structure
                                                                    : mode == STRUCTURE_YES);
    /* Only one pipe keeps the exact order, which tells a model more than which stream was which. */
    if (use.source && (!call->is_structured || calls->toolbox->plan->spec->merge_output))
        call->runner.job.streams[2].route = ROUTE_MERGE;
    if (!use.max_output && !is_file_tool(use.tool))
        call->runner.job.streams[1].copy = call->runner.job.streams[2].copy = &call->overflow.whole;
    if (!calls->accepted++ && calls->toolbox->inherited)
        result_note(&call->runner.job.result, "%s", calls->toolbox->inherited);
    advance(calls);
}

/* With --fresh there is no sandbox to keep, so one is built only to see that it can be. */
void calls_open_sandbox(struct calls *calls, struct address from)
{
    struct error error;
    if (has_room(calls, 0, &error))
        enqueue(calls, from, 0)->runner.job.runs_nothing = true;
    else
        outbox_send(calls->outbox, from.batch,
                    protocol_error(from, RPC_INTERNAL_ERROR, NULL, "%s", error.text));
    advance(calls);
}

static void cancel(struct tool_call *call, int signal, int64_t grace)
{
    struct error error;
    runner_cancel(&call->overflow.runner, signal, grace);
    if (is_look(call)) {
        /* Nobody would learn this job's number. */
        if (call->use.in_background && is_looking(call))
            runner_cancel(&call->look.job->runner, signal, grace);
        fail(&error, "the call was cancelled");
        if (call->runner.job.state != JOB_FINISHED)
            refuse_look(call, &error);
    } else if (call->runner.supervisor) {
        runner_cancel(&call->runner, signal, grace);
    } else if (call->runner.job.state != JOB_FINISHED) {
        changes_cancel(&call->changes, &call->runner.job, signal);
    }
}

void calls_cancel(struct calls *calls, const json_t *id)
{
    struct tool_call *call = find(calls, id);
    if (!call || call->runner.job.runs_nothing)
        return;
    call->withdrawn = true;
    cancel(call, SIGTERM, CANCEL_GRACE);
    advance(calls);
}

void calls_cancel_all(struct calls *calls, int signal)
{
    calls->is_stopping = true;
    for (struct tool_call *call = calls->first; call; call = call->next)
        if (!call->withdrawn)
            cancel(call, signal, CANCEL_GRACE);
    for (struct background *job = calls->backgrounds.first; job; job = job->next)
        runner_cancel(&job->runner, signal, CANCEL_GRACE);
    retire_finished(calls);
}

bool calls_are_running(const struct calls *calls)
{
    return calls->first || backgrounds_running(&calls->backgrounds);
}

/* The message is the last line of the output so far. */
static void tell_progress(struct calls *calls, struct tool_call *call)
{
    enum { LONGEST = 200 };
    call->next_progress = clock_now() + progress_interval;
    if (call->withdrawn || call->ticket || outbox_is_full(calls->outbox))
        return;
    const struct buffer *whole = &call->overflow.whole;
    const char *start = buffer_text(whole), *end = start + whole->size, *line;
    while (end > start && strchr("\r\n", end[-1]))
        end--;
    for (line = end; line > start && end - line < LONGEST && !strchr("\r\n", line[-1]);)
        line--;
    scoped_arena scratch = {0};
    const char *message =
        text_escape(&scratch, arena_strndup(&scratch, line, (size_t)(end - line)));
    outbox_send(calls->outbox, NULL,
                protocol_progress(call->use.progress_token, ++call->progress,
                                  *message && whole->size < MAX_COPY ? message : NULL));
}

void calls_watch(struct calls *calls, struct loop *loop)
{
    supervisor_watch(&calls->live.supervisor, loop);
    if (calls->live.address.name)
        live_watch(&calls->live, loop);
    for (struct background *job = calls->backgrounds.first; job; job = job->next)
        background_watch(job, loop);
    for (struct tool_call *call = calls->first; call; call = call->next) {
        if (call->use.progress_token)
            loop_wake_at(loop, call->next_progress);
        if (is_looking(call))
            loop_wake_at(loop, look_ends(&call->look));
        if (is_diffing(call))
            changes_watch(&call->changes, &call->runner.job, loop);
        runner_watch(runner_of(call), loop);
    }
}

void calls_serve(struct calls *calls)
{
    supervisor_serve(&calls->live.supervisor);
    if (calls->live.address.name) {
        calls->live.server_jobs = own_jobs(calls);
        live_hear(&calls->live);
    }
    for (struct background *job = calls->backgrounds.first; job; job = job->next)
        runner_serve(&job->runner);
    for (struct tool_call *call = calls->first; call; call = call->next) {
        if (call->use.progress_token && clock_now() >= call->next_progress)
            tell_progress(calls, call);
        if (is_diffing(call))
            changes_serve(&call->changes, &call->runner.job);
        runner_serve(runner_of(call));
    }
    advance(calls);
}

void calls_close(struct calls *calls, int signal)
{
    scoped_arena scratch = {0};
    struct result last = {&scratch, STATUS_EXITED, .message = "The server has stopped."};
    supervisor_close(&calls->live.supervisor, signal, &last);
    for (struct background *job = calls->backgrounds.first; job; job = job->next)
        runner_close(&job->runner, signal, &last);
    for (struct tool_call *call = calls->first; call; call = call->next) {
        runner_close(&call->runner, signal, &last);
        runner_close(&call->overflow.runner, signal, &last);
        cancel(call, signal, 0);
    }
    retire_finished(calls);
    backgrounds_free(&calls->backgrounds);

    if (last.notes.count || last.key_uses.count) {
        record(calls, NULL, &last);
        warn(calls, &last);
    }
    if (calls->live.address.name)
        live_close(&calls->live, &last);
}
