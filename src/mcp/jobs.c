#include "mcp/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "mcp/answer.h"
#include "mcp/changes.h"
#include "report/report.h"
#include "report/verdict.h"

struct job {
    struct job *next;
    struct arena arena; /* holds the job itself too */
    struct address from;
    json_t *arguments; /* which `use` borrows from */
    size_t size;
    struct tool_use use;
    struct session_call call;
    bool started, withdrawn;

    struct session *session; /* where it runs, unless it is show_changes */
    struct changes changes;
};

static const struct spec *spec_of(const struct jobs *jobs)
{
    return jobs->toolbox->plan->spec;
}

bool jobs_open(struct jobs *jobs, const struct toolbox *toolbox, int log, struct outbox *outbox,
               struct error *error)
{
    *jobs = (struct jobs){.toolbox = toolbox, .outbox = outbox, .log = log};
    return toolbox->invocation->mcp.fresh ||
           (jobs->shared = session_new(jobs->toolbox->invocation, error));
}

static void record(struct jobs *jobs, const struct tool_use *use, struct result *result)
{
    if (jobs->log < 0)
        return;
    string_list command = tool_command(jobs->toolbox, use, result->arena);
    struct plan plan = *jobs->toolbox->plan;
    plan.cwd = use->cwd ? path_join(result->arena, plan.cwd, use->cwd) : plan.cwd;
    bool written = report_log(jobs->log, spec_of(jobs), &plan, &command, result);
    jobs->log_error = written ? 0 : errno;
    if (!written)
        result_note(result, "Cannot write to %s: %s.", spec_of(jobs)->log_file, strerror(errno));
}

/* Taking a call on. */

static struct job *find(const struct jobs *jobs, const json_t *id)
{
    struct job *job = jobs->first;
    while (job && (job->withdrawn || !json_equal(job->from.id, id)))
        job = job->next;
    return job;
}

static bool admit(struct jobs *jobs, const struct tool_use *use, size_t size, struct error *error)
{
    const struct spec *spec = spec_of(jobs);
    if (jobs->toolbox->invocation->mcp.max_calls &&
        jobs->accepted == jobs->toolbox->invocation->mcp.max_calls)
        fail(error, "the budget of %" PRIu64 " calls is spent",
             jobs->toolbox->invocation->mcp.max_calls);
    else if (jobs->count == MAX_JOBS || jobs->bytes + size > MAX_JOB_BYTES)
        fail(error, "too many calls are in progress; wait for their results");
    else if (jobs->log_error)
        fail(error, "cannot write to %s: %s", spec->log_file, strerror(jobs->log_error));
    else
        return true;

    scoped_arena scratch = {0};
    struct result result = {.arena = &scratch};
    result_fail(&result, error);
    record(jobs, use, &result);
    return false;
}

static void enqueue(struct jobs *jobs, const struct demand *demand, struct tool_use use,
                    size_t size)
{
    struct arena arena = {0};
    struct job *job = arena_alloc(&arena, sizeof *job);
    *job = (struct job){
        .arena = arena,
        .from = {json_incref(demand->from.id), demand->from.stateless},
        .arguments = json_incref(demand->arguments),
        .size = size,
        .use = use,
        .call = {.input = -1, .script = -1, .result.arena = &job->arena},
    };
    struct job **last = &jobs->first;
    while (*last)
        last = &(*last)->next;
    *last = job;
    jobs->accepted++;
    jobs->count++;
    jobs->bytes += size;
}

/* Running it. */

/* Planning starts from the current directory, which a command may have replaced by a new one. */
static bool return_to(const char *cwd, struct error *error)
{
    scoped_fd dir = open_direct(AT_FDCWD, cwd, O_PATH | O_DIRECTORY, 0);
    return (dir >= 0 && fchdir(dir) == 0) || errno == EACCES ||
           fail_errno(error, "return to %s, where the server was started", cwd);
}

static bool start(struct jobs *jobs, struct job *job, struct error *error)
{
    struct session_call *call = &job->call;
    if (!return_to(jobs->toolbox->plan->caller.cwd, error))
        return false;
    if (job->use.tool == TOOL_CHANGES) {
        call->argv = tool_command(jobs->toolbox, &job->use, &job->arena);
        return changes_start(&job->changes, jobs->toolbox->plan, call, error);
    }
    bool ready = tool_prepare_call(jobs->toolbox, &job->use, call, error) &&
                 (job->session =
                      jobs->shared ? jobs->shared : session_new(jobs->toolbox->invocation, error));
    if (ready)
        session_start(job->session, call);
    fd_close(&call->input);
    fd_close(&call->script);
    return ready;
}

/* A draft, a published port and kept downloads each serve one sandbox at a time. */
static size_t most_running(const struct invocation *invocation)
{
    const struct spec *spec = &invocation->spec;
    bool exclusive = spec->draft || spec->publish.count || spec->downloads == DOWNLOADS_KEEP;
    return invocation->mcp.fresh && exclusive ? 1 : MAX_RUNNING_CALLS;
}

static void retire(struct jobs *jobs, struct job *job)
{
    struct result *result = &job->call.result;
    if (job->session && job->session != jobs->shared)
        session_close(job->session, 0, result);
    if (job->withdrawn && result->status == STATUS_CANCELLED)
        result->message = "Cancelled by the client.";
    record(jobs, &job->use, result);
    if (!job->withdrawn)
        outbox_send(jobs->outbox,
                    protocol_result(job->from, answer_with_result(job->use.tool, result)));

    jobs->running -= job->started;
    jobs->count--;
    jobs->bytes -= job->size;
    json_decref(job->from.id);
    json_decref(job->arguments);
    scoped_arena own = job->arena;
}

static void retire_finished(struct jobs *jobs)
{
    for (struct job **link = &jobs->first, *job; (job = *link);) {
        if (job->call.finished) {
            *link = job->next;
            retire(jobs, job);
        } else {
            link = &job->next;
        }
    }
}

/* Calls start in the order of their arrival, so those that run are ahead of those that wait. */
static void advance(struct jobs *jobs)
{
    retire_finished(jobs);
    while (jobs->running < most_running(jobs->toolbox->invocation)) {
        struct job *job = jobs->first;
        while (job && job->started)
            job = job->next;
        if (!job)
            return;
        job->started = true;
        jobs->running++;

        struct error error;
        if (!start(jobs, job, &error)) {
            result_fail(&job->call.result, &error);
            job->call.finished = true;
        }
        retire_finished(jobs);
    }
}

void jobs_add(struct jobs *jobs, const struct demand *demand, size_t size)
{
    struct address from = demand->from;
    struct tool_use use = {0};
    struct error error;
    json_t *refusal = NULL;
    if (find(jobs, from.id))
        refusal = protocol_error(from, RPC_INVALID_REQUEST, NULL, "this id is in use");
    else if (!toolbox_find(jobs->toolbox, demand->tool, &use.tool, &error))
        refusal = protocol_error(from, RPC_INVALID_PARAMS, NULL, "%s", error.text);
    else if (!tool_read_arguments(&use, demand->arguments, &error) ||
             !admit(jobs, &use, size, &error))
        refusal = protocol_result(from, answer_with_refusal(&error));

    if (refusal) {
        outbox_send(jobs->outbox, refusal);
        return;
    }
    enqueue(jobs, demand, use, size);
    advance(jobs);
}

/* With --fresh there is none to keep, so one is built only to see that it can be. */
static bool try_sandbox(const struct jobs *jobs, struct result *result)
{
    struct error error;
    struct session *trial = session_new(jobs->toolbox->invocation, &error);
    if (!trial) {
        result_fail(result, &error);
        return false;
    }
    bool built = session_open(trial, result);
    session_close(trial, 0, result);
    return built;
}

void jobs_open_sandbox(struct jobs *jobs, struct address from)
{
    scoped_arena scratch = {0};
    struct result result = {.arena = &scratch};
    bool built = jobs->shared ? session_open(jobs->shared, &result)
                              : jobs->running || try_sandbox(jobs, &result);
    outbox_send(jobs->outbox, built ? protocol_result(from, json_object())
                                    : protocol_error(from, RPC_INTERNAL_ERROR, report_json(&result),
                                                     "%s", result.message));
}

static void cancel(struct job *job, int signal)
{
    if (job->call.finished)
        return;
    if (job->session) {
        session_cancel(job->session, &job->call, signal);
    } else if (job->started) {
        changes_cancel(&job->changes, signal);
    } else {
        verdict_cancelled(&job->call.result, signal);
        job->call.finished = true;
    }
}

void jobs_cancel(struct jobs *jobs, const json_t *id)
{
    struct job *job = find(jobs, id);
    if (!job)
        return;
    job->withdrawn = true;
    cancel(job, SIGINT);
    advance(jobs);
}

static struct pollfd watch_session(const struct session *session, int64_t *moment)
{
    *moment = MIN(*moment, session_next_check(session));
    return (struct pollfd){session_event_fd(session), POLLIN};
}

size_t jobs_watch(const struct jobs *jobs, struct pollfd *watch, int64_t *moment)
{
    size_t count = 0;
    if (jobs->shared)
        watch[count++] = watch_session(jobs->shared, moment);
    for (const struct job *job = jobs->first; job && job->started; job = job->next) {
        if (!job->session)
            watch[count++] = (struct pollfd){job->changes.out, POLLIN};
        else if (job->session != jobs->shared)
            watch[count++] = watch_session(job->session, moment);
    }
    return count;
}

void jobs_serve(struct jobs *jobs)
{
    if (jobs->shared)
        session_serve(jobs->shared);
    for (struct job *job = jobs->first; job && job->started; job = job->next) {
        if (!job->session)
            changes_serve(&job->changes);
        else if (job->session != jobs->shared)
            session_serve(job->session);
    }
    advance(jobs);
}

void jobs_close(struct jobs *jobs, int signal)
{
    scoped_arena scratch = {0};
    struct result last = {.arena = &scratch};
    if (jobs->shared)
        session_close(jobs->shared, signal, &last);
    for (struct job *job = jobs->first; job; job = job->next) {
        if (job->session && job->session != jobs->shared)
            session_close(job->session, signal, &last);
        job->session = NULL;
        cancel(job, signal);
    }
    jobs->shared = NULL;
    retire_finished(jobs);

    /* The client may be gone, and what was set aside in the workspace is the user's business. */
    each (note, &last.notes)
        if (!jobs->toolbox->invocation->quiet)
            say("%s", *note);
}
