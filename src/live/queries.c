/* What `hutch ps`, `hutch logs` and `hutch stop` ask of a live sandbox. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "live/live.h"
#include "report/mask.h"
#include "report/report.h"

static json_t *describe_job(const struct live *live, const struct live_job *record)
{
    const struct job *job = &record->job;
    bool has_ended = job->state == JOB_FINISHED;
    int64_t duration = has_ended ? job->result.duration : job->began ? clock_now() - job->began : 0;
    /* clang-format off */
    return json_pack("{s:I, s:o, s:b, s:s, s:o, s:I}",
        "job", (json_int_t)record->number,
        "command", json_texts(job->argv.count ? &job->argv : &live->plan->argv),
        "detached", record->is_detached,
        "status", has_ended ? status_name(job->result.status) : "running",
        "exit_code", has_ended ? json_integer(job->result.exit_code) : json_null(),
        "seconds", (json_int_t)(duration / SECOND));
    /* clang-format on */
}

string_list live_hidden(const struct spec *spec, struct arena *arena)
{
    string_list paths = {0};
    each (rule, &spec->paths)
        if (rule->access == ACCESS_HIDE)
            *list_push(arena, &paths) = rule->path;
    return paths;
}

static json_t *describe_questions(const struct questions *questions, struct arena *arena)
{
    string_list places = {0};
    for (size_t i = 0; questions && i < questions->waiters.count; i++) {
        const char *place = endpoint_text(arena, &questions->waiters.items[i].question.target, 0);
        if (!list_has(&places, place))
            *list_push(arena, &places) = place;
    }
    return json_texts(&places);
}

void serve_status(struct live *live, struct client *client, struct message *request)
{
    json_t *jobs = json_array();
    for (const struct live_job *record = live->jobs; record; record = record->next)
        if (record->number && (record->is_detached || !record->told_end))
            json_array_insert_new(jobs, 0, describe_job(live, record));
    /* clang-format off */
    json_t *status = json_pack("{s:s, s:o, s:o, s:o, s:o, s:i, s:I}",
        "name", live->address.name,
        "workspace", json_text(live->address.workspace),
        "ports", json_ports(live->supervisor.ports, live->supervisor.port_count),
        "jobs", jobs,
        "draft", json_text(live->plan->spec->draft),
        "pid", getpid(),
        "seconds", (json_int_t)(time(NULL) - live->started));
    /* clang-format on */
    const struct spec *spec = live->plan->spec;
    json_object_set_new(status, "draft_workspace",
                        json_text(spec->draft ? live->plan->workspace : NULL));
    json_object_set_new(status, "questions",
                        describe_questions(live->supervisor.questions, request->arena));
    char *text = json_dumps(mask_keys_in_json(spec, status), JSON_COMPACT);
    struct message reply = message_new(request->arena, "status");
    string_list hidden = live_hidden(live->plan->spec, request->arena);
    message_add(&reply, "json", text);
    message_add(&reply, "draft", live->plan->spec->draft);
    message_add(&reply, "shell", live->plan->shell);
    message_add_list(&reply, "hide", &hidden);
    message_add(&reply, "workspace", live->plan->workspace);
    message_add_list(&reply, "profile", &spec->profiles);
    each (setting, &spec->settings) {
        message_add(&reply, "option", setting->name);
        message_add(&reply, "value", setting->value);
    }
    client_send_last(client, &reply);
    free(text);
    json_decref(status);
}

static struct live_job *find_job(const struct live *live, struct client *client,
                                 const struct message *request)
{
    uint64_t number = message_number(request, "job");
    for (struct live_job *record = live->jobs; record; record = record->next)
        if (number && record->number == number)
            return record;
    if (number && number <= live->last_number)
        client_refuse(client, "job %" PRIu64 " has ended, and nothing of it is kept", number);
    else
        client_refuse(client, "%s has no job %" PRIu64 "; see hutch ps", live->address.name,
                      number);
    return NULL;
}

static void send_result(struct live *live, struct client *client, struct arena *arena)
{
    struct message result = jobs_report(live, client->job, arena);
    client->is_full = !message_send(client->socket, &result) && errno == EAGAIN;
    if (!client->is_full)
        fd_close(&client->socket);
}

/* A reader that falls behind the ring is told how much it has missed. */
static void send_log(struct live *live, struct client *client)
{
    scoped_arena arena = {0};
    const struct log *log = &client->job->log;
    if (client->follows)
        client->until = log->total;
    for (client->is_full = false; client->offset < client->until;) {
        uint64_t offset = MAX(client->offset, log_start(log));
        struct message output = message_new(&arena, "output");
        message_add_number(&output, "dropped", offset - client->offset);
        output.bytes = log_at(log, offset, &output.size);
        if (!message_send(client->socket, &output)) {
            client->is_full = true;
            return;
        }
        client->offset = offset + output.size;
    }
    if (!client->follows || (client->job->told_end && log->source < 0))
        send_result(live, client, &arena);
}

void serve_logs(struct live *live, struct client *client, struct message *request)
{
    struct live_job *record = find_job(live, client, request);
    if (record && !record->is_detached) {
        client_refuse(client,
                      "job %" PRIu64 " prints to its own caller; only hutch exec --detach "
                      "keeps a log",
                      record->number);
    } else if (record) {
        log_read(&record->log);
        client->job = record;
        client->follows = message_number(request, "follow");
        client->until = record->log.total;
        client->tend = send_log;
    }
}

/* With no job, the answer is the last thing that the supervisor does. */
static void await_end(struct live *live, struct client *client)
{
    scoped_arena arena = {0};
    if (client->job && client->job->told_end)
        send_result(live, client, &arena);
}

void serve_stop(struct live *live, struct client *client, struct message *request)
{
    client->tend = await_end;
    if (!message_get(request, "job")) {
        live_stop(live);
    } else if ((client->job = find_job(live, client, request)) && !client->job->told_end) {
        client->job->was_stopped = true;
        supervisor_cancel(&live->supervisor, &client->job->job, SIGTERM, STOP_GRACE);
    } else if (client->job && !client->job->was_stopped && client->job->log.source >= 0) {
        result_note(&client->job->job.result,
                    "The job had ended, so stopping it did not reach the processes that it left "
                    "behind. They end with hutch stop %s.",
                    live->address.name);
    }
}
