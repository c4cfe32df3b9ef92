/* The loop of a live sandbox's supervisor, and its clients. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "live/live.h"
#include "report/report.h"
#include "supervise/signals.h"

static const struct {
    const char *name;
    verb_function *serve;
} verbs[] = {
    {"job", serve_job},
    {"status", serve_status},
    {"logs", serve_logs},
    {"stop", serve_stop},
    {"dial", serve_dial},
    {"allow", serve_allow},
    {"questions", serve_questions},
};

void client_send(struct client *client, const struct message *message)
{
    if (client && client->socket >= 0 && !message_send(client->socket, message))
        fd_close(&client->socket);
}

void client_send_last(struct client *client, const struct message *message)
{
    client_send(client, message);
    fd_close(&client->socket);
}

void client_refuse(struct client *client, const char *format, ...)
{
    scoped_arena arena = {0};
    struct message refusal = message_new(&arena, "refused");
    va_list arguments;
    va_start(arguments, format);
    message_add(&refusal, "why", arena_vprintf(&arena, format, arguments));
    va_end(arguments);
    client_send_last(client, &refusal);
}

static void take_request(struct live *live, struct client *client, struct message *request)
{
    const char *name = live->address.name, *workspace = message_get(request, "workspace");
    verb_function *serve = NULL;
    for (size_t i = 0; i < COUNT(verbs); i++)
        serve = message_is(request, verbs[i].name) ? verbs[i].serve : serve;
    bool is_known = serve == serve_stop || serve == serve_status ||
                    (serve && message_number(request, "version") == CONTROL_VERSION);

    struct error error;
    if (!control_admit(client->socket, request, &error))
        client_refuse(client, "%s", error.text);
    else if (workspace && !same(workspace, live->address.workspace))
        client_refuse(client, "%s is a sandbox of another workspace", name);
    else if (!is_known)
        client_refuse(client,
                      "%s was started by another version of hutch; restart it with hutch stop %s "
                      "and hutch start",
                      name, name);
    else
        serve(live, client, request);
}

static void hear_from(struct live *live, struct client *client)
{
    scoped_arena arena = {0};
    struct message message = {&arena};
    if (!message_receive(client->socket, &message)) {
        if (errno != EAGAIN)
            fd_close(&client->socket);
    } else if (client->job && client->job->owner == client) {
        jobs_hear(live, client, &message);
    } else if (client->follows_questions) {
        questions_take_answer(live->supervisor.questions, &message);
    } else if (!client->tend) {
        take_request(live, client, &message);
    }
    message_close_fds(&message);
}

static struct client *add_client(struct live *live, int socket)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client) {
        fd_close(&socket);
        return NULL;
    }
    *client = (struct client){live->clients, socket};
    live->client_count++;
    return live->clients = client;
}

/* A client writes as soon as it has connected, so its request is often there already. */
static void accept_client(struct live *live)
{
    int socket = accept4(live->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0 && errno != EAGAIN)
        live->accept_from = clock_now() + SECOND / 10;
    struct client *client = socket < 0 ? NULL : add_client(live, socket);
    if (client)
        hear_from(live, client);
}

/* False if there was none to drop. */
static bool drop_clients(struct live *live)
{
    size_t before = live->client_count;
    for (struct client **link = &live->clients, *client; (client = *link);) {
        if (client->socket >= 0) {
            link = &client->next;
            continue;
        }
        *link = client->next;
        if (client->job && client->job->owner == client)
            jobs_hear(live, client, NULL);
        if (client->is_starter)
            live_stop(live);
        if (client == live->allowance.client)
            live->allowance.client = NULL;
        helper_stop(&client->helper);
        live->client_count--;
        free(client);
    }
    return live->client_count != before;
}

static void tend(struct live *live)
{
    do {
        jobs_tend(live);
        for (struct client *client = live->clients; client; client = client->next)
            if (client->tend && client->socket >= 0)
                client->tend(live, client);
    } while (drop_clients(live));
}

void live_stop(struct live *live)
{
    if (live->stop_by != NEVER)
        return;
    live->stop_by = clock_now() + STOP_GRACE;
    for (struct live_job *job = live->jobs; job; job = job->next)
        job->was_stopped |= job->job.state != JOB_FINISHED;
    supervisor_terminate(&live->supervisor);
}

static int64_t idle_limit(const struct live *live)
{
    uint64_t idle_ms = live->invocation->live.idle_ms;
    bool is_idle = !live->running && live->idle_since != NEVER;
    return idle_ms && is_idle ? live->idle_since + (int64_t)idle_ms * MILLISECOND : NEVER;
}

void live_watch(struct live *live, struct loop *loop)
{
    bool must_rest = clock_now() < live->accept_from;
    loop_wake_at(loop, must_rest ? live->accept_from : NEVER);
    loop_watch(loop, &live->knock,
               live->client_count < MAX_CLIENTS && !must_rest ? live->listener : -1, POLLIN);
    for (struct client *client = live->clients; client; client = client->next)
        loop_watch(loop, &client->event, client->socket, POLLIN | (client->is_full ? POLLOUT : 0));
    for (struct live_job *job = live->jobs; job; job = job->next)
        loop_watch(loop, &job->log.event, job->log.source, POLLIN);
    loop_wake_at(loop, live->stop_by == NEVER ? idle_limit(live) : live->stop_by);
}

void live_hear(struct live *live)
{
    services_tend(live);
    for (struct live_job *job = live->jobs; job; job = job->next)
        if (loop_take(&job->log.event))
            log_read(&job->log);
    jobs_tend(live);
    for (struct client *client = live->clients; client; client = client->next)
        if (loop_take(&client->event) & ~POLLOUT && client->socket >= 0)
            hear_from(live, client);
    if (loop_take(&live->knock))
        accept_client(live);
    if (clock_now() >= idle_limit(live))
        live_stop(live);
    tend(live);
}

static bool take_turn(struct live *live, struct loop *loop)
{
    struct pollfd signals;
    struct error error;
    loop_watch(loop, &signals, live->signals, POLLIN);
    supervisor_watch(&live->supervisor, loop);
    live_watch(live, loop);
    if (live->supervisor.questions)
        questions_watch(live->supervisor.questions, loop);
    if (!loop_wait(loop, &error))
        return false;

    /* First, so that a new job is not sent to a sandbox that has already died. */
    supervisor_serve(&live->supervisor);
    if (live->supervisor.questions)
        questions_serve(live->supervisor.questions);
    for (int signal; signals.revents && (signal = signals_next(live->signals, NULL));)
        if (signal_cancels(signal))
            live_stop(live);
    live_hear(live);
    return true;
}

bool live_is_over(const struct live *live)
{
    return live->stop_by != NEVER &&
           (live->supervisor.box.state != BOX_STANDING || clock_now() >= live->stop_by);
}

static bool was_told(const struct live *live, const char *note)
{
    for (const struct live_job *job = live->jobs; job; job = job->next)
        if (list_has(&job->told.notes, note))
            return true;
    return false;
}

/* The name is given up before anyone hears of the end, so that they can use it again at once. */
void live_close(struct live *live, struct result *last)
{
    for (struct live_job *job = live->jobs; job; job = job->next)
        if (job->was_stopped && !job->owner)
            result_add_notes(last, &job->job.result.notes);
    string_list news = {0};
    each (note, &last->notes)
        if (!was_told(live, *note))
            *list_push(last->arena, &news) = *note;
    last->notes = news;
    control_unlink(&live->address);
    fd_close(&live->listener);
    tend(live);

    struct message end = control_pack_result(last->arena, "result", last);
    for (struct client *client = live->clients; client; client = client->next) {
        if (client->tend && !client->job)
            client_send(client, &end);
        fd_close(&client->socket);
    }
    tend(live);
    jobs_free(live);
}

void live_serve(struct live *live, int starter)
{
    scoped_arena arena = {0};
    struct loop loop = LOOP(&arena);
    struct client *first = add_client(live, starter);
    if (first) {
        first->is_starter = true;
        while (!live_is_over(live) && take_turn(live, &loop))
            continue;
    }

    struct result last = {.arena = &arena, .status = STATUS_EXITED};
    supervisor_close(&live->supervisor, SIGTERM, &last);
    /* What jobs left running may have used a key, or been reviewed, after the last of them. */
    if (live->log >= 0 && (last.notes.count || last.key_uses.count))
        report_log(live->log, live->plan->spec, live->plan->workspace, live->plan->cwd,
                   &(string_list){0}, &last);
    live_close(live, &last);
}
