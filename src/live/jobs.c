/* The jobs of a live sandbox, from a client's request to the line in the log. */
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "live/live.h"
#include "report/mask.h"
#include "report/report.h"
#include "supervise/steps.h"

/* As for a run: the client's own place in the workspace, unless the sandbox was given one. */
static const char *start_directory(const struct live *live, const struct message *request)
{
    const struct plan *plan = live->plan;
    const char *from = message_get(request, "from"), *usual = plan->cwd;
    const char *rest = from && plan->workspace ? path_below(from, plan->workspace) : NULL;
    if (rest && !plan->spec->chdir)
        usual = path_join(request->arena, plan->workspace_dest, rest);
    return path_join(request->arena, usual, message_get(request, "chdir") ?: "");
}

/* A job can only narrow the sandbox's policy. A server's timeout is for calls, so it can go. */
static uint64_t timeout_of(const struct live *live, const struct message *request)
{
    uint64_t asked = message_number(request, "timeout"), most = live->plan->limits.timeout_ms;
    if (live->is_in_server && message_number(request, "endless"))
        most = 0;
    return MIN(asked && most ? MIN(asked, most) : asked ?: most, INT64_MAX / 2 / MILLISECOND);
}

/* After the shell's text, further words are its $0, $1 and so on. */
static void take_command(const struct live *live, struct live_job *record, const string_list *words)
{
    struct job *job = &record->job;
    const char *text = message_get(&record->request, "text");
    const char *start[] = {path_name(live->plan->shell), "-c", text};
    job->program = text ? live->plan->shell : NULL;
    for (size_t i = 0; text && i < COUNT(start); i++)
        *list_push(&record->arena, &job->argv) = start[i];
    each (word, words)
        *list_push(&record->arena, &job->argv) = *word;
    if (!job->argv.count && live->is_in_server)
        *list_push(&record->arena, &job->argv) = live->plan->shell;
}

static bool take_streams(const struct live *live, struct live_job *record, int fds[JOB_FDS],
                         struct error *error)
{
    if (record->is_detached && !record->job.runs_nothing) {
        if ((fds[1] = fds[2] = log_open(&record->log, &record->arena, error)) < 0)
            return false;
        record->request.fds[record->request.fd_count++] = fds[1];
    }
    /* The command must own a pipe to open it again as /dev/stdout. */
    const struct identity *id = &live->plan->identity;
    for (int fd = 0; fd < JOB_FDS; fd++) {
        struct stat status;
        record->job.streams[fd] = (struct stream){ROUTE_DIRECT, fds[fd]};
        if (id->host_uid != live->plan->caller.uid && fstat(fds[fd], &status) == 0 &&
            S_ISFIFO(status.st_mode) && fchown(fds[fd], id->host_uid, id->host_gid) < 0)
            return fail_errno(error, "give a pipe to the workspace's owner");
    }
    return true;
}

static bool describe(const struct live *live, struct live_job *record, struct error *error)
{
    const struct message *request = &record->request;
    struct job *job = &record->job;
    struct job_setup setup;
    if (!job_setup_unpack(request, &setup))
        return fail(error, "the request for a job is malformed");
    take_command(live, record, &setup.argv);
    job->env = setup.env;
    job->terminal = setup.terminal;
    job->inherited = setup.inherited;
    job->callers_cwd = message_get(request, "from");
    job->cwd = start_directory(live, request);
    job->own_outputs = message_list(request, "own-output");
    job->timeout_ms = timeout_of(live, request);
    job->wants_evidence = message_number(request, "evidence") || live->log >= 0;
    job->runs_nothing = message_number(request, "nothing");
    job->tells_start = record->is_detached;
    return take_streams(live, record, setup.fds, error);
}

static struct live_job *new_record(struct message *request)
{
    struct arena arena = {0};
    struct live_job *record = arena_alloc(&arena, sizeof *record);
    record->arena = arena;
    record->job.result.arena = &record->arena;
    record->job.master = record->log.source = -1;
    record->is_detached = message_number(request, "detach");
    record->request = *request;
    record->request.arena = &record->arena;
    record->request.words = list_copy(&record->arena, &request->words);
    record->request.bytes = arena_strndup(&record->arena, request->bytes, request->size);
    request->fd_count = 0;
    return record;
}

static void free_record(struct live_job *record)
{
    message_close_fds(&record->request);
    fd_close(&record->log.source);
    fd_close(&record->job.master);
    arena_free_with_owner(record->arena);
}

void serve_job(struct live *live, struct client *client, struct message *request)
{
    /* A client that has given up waiting has told its caller that the command did not start. */
    if (poll(&(struct pollfd){client->socket}, 1, 0) > 0) {
        fd_close(&client->socket);
        return;
    }
    if (live->stop_by != NEVER) {
        client_refuse(client, "%s is being stopped", live->address.name);
        return;
    }
    if (live->running + live->server_jobs >= MAX_RUNNING_JOBS) {
        struct message busy = message_new(request->arena, "busy");
        client_send_last(client, &busy);
        return;
    }
    struct live_job *record = new_record(request);
    struct error error;
    if (!describe(live, record, &error)) {
        client_refuse(client, "%s", error.text);
        free_record(record);
        return;
    }
    record->number = record->job.runs_nothing ? 0 : ++live->last_number;
    record->owner = client;
    record->next = live->jobs;
    client->job = live->jobs = record;
    live->running++;
    supervisor_add(&live->supervisor, &record->job);
}

/* A flag would be of no use to `hutch exec`, so the hint is a command. */
static void offer_to_allow(const struct live *live, struct live_job *record)
{
    scoped_arena scratch = {0};
    const char *home = live->address.workspace, *from = message_get(&record->request, "from");
    const char *where = from && path_within(from, home)
                            ? ""
                            : arena_printf(&scratch, " --workspace %s", text_quote(&scratch, home));
    each (blocked, &record->job.result.blocked) {
        const char *flag = blocked->allow_with ?: "";
        if (starts_with(flag, "--allow-host ") || starts_with(flag, "--reach "))
            blocked->allow_with = arena_printf(&record->arena, "hutch allow %s%s %s",
                                               live->address.name, where, flag);
        else if (*flag == '-')
            result_note(&record->job.result,
                        "Such a flag belongs to hutch start, after hutch stop %s.",
                        live->address.name);
    }
}

struct message jobs_report(struct live *live, struct live_job *record, struct arena *arena)
{
    struct job *job = &record->job;
    if (job->state == JOB_RUNNING && live->supervisor.box.state == BOX_STANDING)
        job_report_so_far(&live->supervisor.box, job);
    if (!live->is_in_server)
        offer_to_allow(live, record);
    mask_keys_in_result(live->plan->spec, &job->result);
    return control_pack_result(arena, record->told_end ? "result" : "running", &job->result);
}

static int signal_in(const struct message *message, const char *key)
{
    return (int)MIN(message_number(message, key), NSIG - 1);
}

void jobs_hear(struct live *live, struct client *owner, struct message *message)
{
    struct supervisor *supervisor = &live->supervisor;
    struct live_job *record = owner->job;
    struct job *job = &record->job;
    if (!message) {
        record->owner = NULL;
        if (job->state != JOB_FINISHED && !(record->is_detached && record->told_start))
            supervisor_cancel(supervisor, job, SIGHUP, 0);
    } else if (message_is(message, "signal")) {
        supervisor_ask(supervisor, job, REQUEST_SIGNAL, signal_in(message, "value"));
    } else if (message_is(message, "suspend")) {
        supervisor_ask(supervisor, job, REQUEST_SUSPEND, 0);
    } else if (message_is(message, "resume")) {
        supervisor_ask(supervisor, job, REQUEST_RESUME, message_number(message, "value") != 0);
    } else if (message_is(message, "cancel") && job->state != JOB_FINISHED) {
        supervisor_cancel(supervisor, job, signal_in(message, "signal") ?: SIGTERM,
                          (int64_t)MIN(message_number(message, "grace"), STOP_GRACE));
    } else if (message_is(message, "news") && job->state == JOB_RUNNING) {
        struct message news = jobs_report(live, record, message->arena);
        message_send(owner->socket, &news);
    } else if (message_is(message, "done")) {
        job->result.out.written = message_number(message, "stdout-bytes");
        job->result.err.written = message_number(message, "stderr-bytes");
        struct box *box = &supervisor->box;
        while (message->fd_count && box->state == BOX_STANDING && box->is_busy)
            leftovers_add(&box->leftovers, box->arena, &message->fds[--message->fd_count], false);
        fd_close(&owner->socket);
    }
}

static void tell_start(struct live *live, struct live_job *record)
{
    struct message message = message_new(&record->arena, "started");
    record->told_start = true;
    message_add_number(&message, "job", record->number);
    if (!record->is_detached) {
        message_add_number(&message, "timeout", record->job.timeout_ms);
        message_add_number(&message, "max-output", live->plan->spec->max_output);
        message_add_number(&message, "escapes", live->plan->spec->escapes);
        message_add_number(&message, "ask", live->supervisor.questions != NULL);
        client_send(record->owner, &message);
    } else if (record->owner) {
        record->told.arena = &record->arena;
        result_add_notes(&record->told, &record->job.result.notes);
        result_add_notes(&record->told, &live->supervisor.notes.notes);
        message_add_list(&message, "note", &record->told.notes);
        record->owner->is_starter = false;
        client_send_last(record->owner, &message);
    }
}

static void tell_end(struct live *live, struct live_job *record)
{
    struct result *result = &record->job.result;
    record->told_end = true;
    if (record->is_detached && record->number)
        record->end_order = ++live->last_end_order;
    live->running--;
    live->idle_since = clock_now();
    log_read(&record->log);
    if (record->was_stopped && result->status == STATUS_CANCELLED)
        result->message = "Cancelled by hutch stop.";
    struct message message = jobs_report(live, record, &record->arena);
    message_add_number(&message, "wait-status", (uint64_t)record->job.ending.wait_status);
    client_send(record->owner, &message);
    if (record->owner && record->owner->is_starter)
        live_stop(live);
}

static bool has_started(const struct live_job *record)
{
    const struct job *job = &record->job;
    if (job->state != JOB_FINISHED)
        return record->is_detached ? job->has_started : job->state == JOB_RUNNING;
    return job->runs_nothing ? job->result.status == STATUS_EXITED
                             : job->has_ended && !job->ending.error;
}

static void tell_news(struct live *live, struct live_job *record)
{
    struct job *job = &record->job;
    if (job->state != JOB_WAITING)
        message_close_fds(&record->request);
    if (!record->told_start && has_started(record))
        tell_start(live, record);
    if (job->master >= 0) {
        struct message message = message_new(&record->arena, "terminal");
        message_add_fd(&message, job->master);
        client_send(record->owner, &message);
        fd_close(&job->master);
    }
    /* A command can stop itself over and over, so its owner is not dropped for falling behind. */
    if (job->stopped_by && record->owner) {
        scoped_arena scratch = {0};
        struct message message = message_new(&scratch, "stopped");
        message_add_number(&message, "signal", (uint64_t)job->stopped_by);
        message_send(record->owner->socket, &message);
    }
    job->stopped_by = 0;
    if (job->state == JOB_FINISHED && !record->told_end)
        tell_end(live, record);
}

/* This waits until the owner has gone, since it is the owner who counts the output. */
static void write_log(struct live *live, struct live_job *record)
{
    struct job *job = &record->job;
    const struct plan *plan = live->plan;
    record->is_logged = true;
    job->result.out.written += record->log.total;
    if (live->log >= 0 && !job->runs_nothing &&
        !report_log(live->log, plan->spec, plan->workspace, job->cwd,
                    job->argv.count ? &job->argv : &plan->argv, &job->result))
        result_note(notes_of(&live->supervisor), "Cannot write to %s: %s.", plan->spec->log_file,
                    strerror(errno));
}

static bool is_in_use(const struct live *live, const struct live_job *record)
{
    for (const struct client *client = live->clients; client; client = client->next)
        if (client->job == record)
            return true;
    return false;
}

void jobs_free(struct live *live)
{
    for (struct live_job *record; (record = live->jobs);) {
        live->jobs = record->next;
        free_record(record);
    }
}

void jobs_tend(struct live *live)
{
    for (struct live_job *record = live->jobs; record; record = record->next) {
        tell_news(live, record);
        if (record->told_end && !record->owner && !record->is_logged)
            write_log(live, record);
    }
    for (struct live_job **link = &live->jobs, *record; (record = *link);) {
        bool has_log =
            record->end_order && live->last_end_order - record->end_order < MAX_ENDED_JOBS;
        if (!record->is_logged || has_log || is_in_use(live, record)) {
            link = &record->next;
            continue;
        }
        /* What the job has left behind must not die of SIGPIPE. */
        struct box *box = &live->supervisor.box;
        if (box->state == BOX_STANDING)
            leftovers_add(&box->leftovers, box->arena, &record->log.source, false);
        *link = record->next;
        free_record(record);
    }
}
