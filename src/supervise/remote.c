#include "supervise/remote.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"
#include "supervise/steps.h"

/* While the sandbox runs as many jobs as it can. */
static const int64_t retry_interval = 10 * MILLISECOND;

/* How long the supervisor may take to say that a job has ended, once its time is up. */
static const int64_t patience = 6 * SECOND;

static struct inherited own_inheritance(void)
{
    struct rlimit limit = {0};
    mode_t mask = umask(0);
    umask(mask);
    getrlimit(RLIMIT_NOFILE, &limit);
    return (struct inherited){limit.rlim_cur, mask};
}

struct message remote_describe(const struct job *job, const struct context *context)
{
    struct job_setup setup = job->setup;
    setup.argv = job->argv.count ? job->argv : context->command.words;
    setup.env = job->env;
    setup.inherited = own_inheritance();
    struct message request = job_setup_pack(&setup, job->result.arena);
    message_add(&request, "text", job->argv.count ? NULL : context->command.shell_text);
    message_add(&request, "from", context->cwd);
    message_add(&request, "chdir", job->cwd);
    message_add_list(&request, "own-output", &context->own_outputs);
    message_add_number(&request, "timeout", job->timeout_ms);
    message_add_number(&request, "evidence", job->wants_evidence);
    message_add_number(&request, "nothing", job->runs_nothing);
    return request;
}

/* What background processes still write to goes to the supervisor, which reads and drops it. */
static void finish(struct supervisor *supervisor)
{
    struct remote *remote = supervisor->remote;
    struct result *result = &supervisor->jobs->result;
    struct message done = message_new(result->arena, "done");
    message_add_number(&done, "stdout-bytes", result->out.written);
    message_add_number(&done, "stderr-bytes", result->err.written);
    each (leftover, &supervisor->box.leftovers.all)
        message_add_fd(&done, leftover->event.fd);
    message_send(remote->socket, &done);
    leftovers_close(&supervisor->box.leftovers);
    fd_close(&remote->socket);
    supervisor->jobs = NULL;
}

static void give_up(struct supervisor *supervisor, const struct error *error)
{
    job_fail(NULL, supervisor->jobs, error);
    job_finish(&supervisor->box, supervisor->jobs);
    finish(supervisor);
}

static void send_request(struct supervisor *supervisor)
{
    struct remote *remote = supervisor->remote;
    struct error error;
    if (remote->socket < 0 && (remote->socket = control_connect(&remote->address)) < 0)
        fail_errno(&error, "reach %s", remote->address.name);
    else if (control_open(remote->socket, &remote->address, remote->request, &error))
        return;
    give_up(supervisor, &error);
}

/* The box holds no sandbox. It is there for the steps of delivery, and takes their leftovers. */
void remote_add(struct supervisor *supervisor, struct job *job)
{
    struct box *box = &supervisor->box;
    struct error error;
    box->plan = (struct plan){supervisor->spec, supervisor->context};
    box->arena = job->result.arena;
    box->state = BOX_STANDING;
    box->is_busy = true;
    supervisor->jobs = job;
    job->deadline = NEVER;
    job->give_up = job->timeout_ms
                       ? clock_now() + MAX((int64_t)job->timeout_ms * MILLISECOND, 2 * SECOND)
                       : NEVER;
    if (job->terminal.wanted)
        job->setup.terminal = job->terminal;
    if (!relay_open(&job->relay, job->streams, &box->plan, &job->setup, box->arena, &error)) {
        give_up(supervisor, &error);
        return;
    }
    supervisor->remote->request = remote_describe(job, supervisor->context);
    message_add_number(&supervisor->remote->request, "endless",
                       !job->timeout_ms && spec_origin(supervisor->spec, "timeout").label);
    send_request(supervisor);
}

void remote_watch(struct supervisor *supervisor, struct loop *loop)
{
    struct remote *remote = supervisor->remote;
    struct job *job = supervisor->jobs;
    if (!job)
        return;
    loop_watch(loop, &remote->event, job->state < JOB_DELIVERING ? remote->socket : -1, POLLIN);
    loop_wake_at(loop, job->give_up);
    if (job->state == JOB_WAITING && remote->socket < 0)
        loop_wake_at(loop, remote->retry_at);
    if (job->state != JOB_WAITING)
        relay_watch(&job->relay, loop);
}

/* The sandbox's own settings hold for what the caller has not given. */
static void take_start(struct supervisor *supervisor, const struct message *message)
{
    struct job *job = supervisor->jobs;
    job->timeout_ms = message_number(message, "timeout");
    if (job->timeout_ms)
        job->deadline = clock_now() + (int64_t)job->timeout_ms * MILLISECOND;
    if (!job->ending.cancelled_by)
        job->give_up = job->timeout_ms ? job->deadline + patience : NEVER;
    if (!spec_origin(supervisor->spec, "max-output").label)
        relay_limit(&job->relay, message_number(message, "max-output"),
                    supervisor->context->command.interactive);
    if (!spec_origin(supervisor->spec, "escapes").label)
        job->relay.terminal.escapes.allowed = (enum escapes_mode)message_number(message, "escapes");
    supervisor->remote->asks = message_number(message, "ask");
    relay_connect(&job->relay);
    job->state = JOB_RUNNING;
}

static void begin_delivery(struct supervisor *supervisor)
{
    struct job *job = supervisor->jobs;
    job->state = JOB_DELIVERING;
    job->give_up = NEVER;
    relay_connect(&job->relay);
    relay_end(&job->relay);
    job_deliver(&supervisor->box, job);
}

static void take_result(struct supervisor *supervisor, const struct message *message)
{
    struct job *job = supervisor->jobs;
    control_unpack_result(message, &job->result);
    job->ending.wait_status = (int)message_number(message, "wait-status");
    job->ending.expired = job->result.status == STATUS_TIMEOUT;
    job->ending.out_of_memory = job->result.status == STATUS_OUT_OF_MEMORY;
    begin_delivery(supervisor);
}

/* A supervisor that is killed takes its sandbox along. */
static void take_loss(struct supervisor *supervisor)
{
    struct job *job = supervisor->jobs;
    job->ending.wait_status = SIGKILL;
    verdict(&job->result, &job->ending, &supervisor->box.plan.limits, job->timeout_ms);
    result_note(&job->result, "The supervisor of %s was killed, and the sandbox with it.",
                supervisor->remote->address.name);
    begin_delivery(supervisor);
}

/* A supervisor that is stopped or stuck ends the job when it finds the connection closed. */
static void take_silence(struct supervisor *supervisor, struct job *job)
{
    job->ending.expired = true;
    job->ending.wait_status = SIGKILL;
    result_note(
        &job->result,
        job->state == JOB_WAITING
            ? "The command did not start: %s was busy, or its supervisor is stopped."
            : "The supervisor of %s does not answer, so the command may not have ended yet.",
        supervisor->remote->address.name);
    job_cut_short(&supervisor->box, job);
}

static void take_walls(struct job *job, const struct message *message)
{
    struct result news = {message->arena};
    control_unpack_result(message, &news);
    take_news(&job->result, &news);
    say_news(job);
}

static void hear_from_supervisor(struct supervisor *supervisor)
{
    struct remote *remote = supervisor->remote;
    struct job *job = supervisor->jobs;
    scoped_arena scratch = {0};
    struct message message = {&scratch};
    struct error error;
    if (!control_await(remote->socket, &message, 0, &error)) {
        job->state == JOB_WAITING ? give_up(supervisor, &error) : take_loss(supervisor);
    } else if (message_is(&message, "busy")) {
        fd_close(&remote->socket);
        remote->retry_at = clock_now() + retry_interval;
    } else if (message_is(&message, "started")) {
        take_start(supervisor, &message);
    } else if (message_is(&message, "terminal") && message.fd_count) {
        int master = message.fds[--message.fd_count];
        if (job->terminal.wanted)
            job->master = master;
        else
            relay_take_terminal(&job->relay, master);
    } else if (message_is(&message, "stopped")) {
        job->stopped_by = (int)message_number(&message, "signal");
    } else if (message_is(&message, "result")) {
        take_result(supervisor, &message);
    } else if (message_is(&message, "running")) {
        take_walls(job, &message);
    }
    message_close_fds(&message);
}

/* The answer may have come while hutch itself was stopped. */
static bool has_spoken(const struct remote *remote)
{
    return poll(&(struct pollfd){remote->socket, POLLIN}, 1, 0) > 0;
}

void remote_serve(struct supervisor *supervisor)
{
    struct remote *remote = supervisor->remote;
    struct job *job = supervisor->jobs;
    if (!job)
        return;
    if (job->state == JOB_DELIVERING)
        job_deliver(&supervisor->box, job);
    else if (job->state == JOB_RUNNING)
        relay_serve(&job->relay);
    else if (remote->socket < 0 && clock_now() >= remote->retry_at)
        send_request(supervisor);

    if (loop_take(&remote->event) && supervisor->jobs)
        hear_from_supervisor(supervisor);
    else if (job->state < JOB_DELIVERING && clock_now() >= job->give_up && !has_spoken(remote))
        take_silence(supervisor, job);
    if (job->state == JOB_FINISHED && supervisor->jobs)
        finish(supervisor);
}

void remote_ask(struct supervisor *supervisor, enum request_kind kind, int64_t value)
{
    scoped_arena arena = {0};
    struct message message = message_new(&arena, kind == REQUEST_SIGNAL    ? "signal"
                                                 : kind == REQUEST_SUSPEND ? "suspend"
                                                                           : "resume");
    message_add_number(&message, "value", (uint64_t)value);
    message_send(supervisor->remote->socket, &message);
}

void remote_ask_for_news(struct supervisor *supervisor)
{
    scoped_arena arena = {0};
    struct message message = message_new(&arena, "news");
    message_send(supervisor->remote->socket, &message);
}

/*
 * Without a grace nothing is awaited, so that a second Ctrl-C works even if the supervisor is
 * stuck. It ends the job when it finds the connection closed.
 */
void remote_cancel(struct supervisor *supervisor, int signal, int64_t grace)
{
    struct job *job = supervisor->jobs;
    if (!job)
        return;
    job->ending.cancelled_by = job->ending.cancelled_by ?: signal;
    struct message message = message_new(job->result.arena, "cancel");
    message_add_number(&message, "signal", (uint64_t)signal);
    message_add_number(&message, "grace", (uint64_t)grace);
    if (message_send(supervisor->remote->socket, &message) && grace &&
        job->state < JOB_DELIVERING) {
        job->give_up = MIN(job->give_up, clock_now() + grace + SECOND);
        return;
    }
    job_cut_short(&supervisor->box, job);
    finish(supervisor);
}
