#include "supervise/run.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "planner/planner.h"
#include "report/report.h"
#include "supervise/as_is.h"
#include "supervise/signals.h"
#include "supervise/supervisor.h"

/* --result and --log. They are opened first, so that no run goes unrecorded. */
struct records {
    int result, log;
};

static bool open_records(const struct spec *spec, const struct context *context,
                         struct records *records, struct error *error)
{
    *records = (struct records){-1, -1};
    bool opened = true;
    if (spec->log_file &&
        (records->log = open_output_file(spec, context, spec->log_file, O_APPEND, error)) < 0)
        opened = fail_within(error, "--log");
    if (spec->result_file &&
        (records->result = open_output_file(spec, context, spec->result_file, O_TRUNC, error)) < 0)
        opened = fail_within(error, "--result");
    return opened;
}

static void write_records(const struct invocation *invocation, const struct plan *plan,
                          struct records *records, struct result *result)
{
    const struct spec *spec = &invocation->spec;
    const string_list *command = plan->argv.count ? &plan->argv : &invocation->command.words;
    if (records->log >= 0 &&
        !report_log(records->log, spec, plan->workspace, plan->cwd, command, result))
        result_lose(result, arena_printf(result->arena, "Cannot write to %s", spec->log_file),
                    errno);
    if (records->result >= 0 && !json_write_line(records->result, report_json(result)))
        result_lose(result, arena_printf(result->arena, "Cannot write to %s", spec->result_file),
                    errno);
    fd_close(&records->log);
    fd_close(&records->result);
}

static struct job describe_job(const struct invocation *invocation, enum run_streams streams)
{
    const struct spec *spec = &invocation->spec;
    bool is_captured = streams == STREAMS_CAPTURED || invocation->json;
    enum route out = is_captured ? ROUTE_CAPTURE : ROUTE_RELAY;
    bool merges = spec->merge_output && (is_captured || invocation->live.name);
    bool tty = invocation->live.tty;
    return (struct job){
        .streams = {{streams == STREAMS_CALLER ? ROUTE_RELAY : ROUTE_NONE, 0,
                     .reads_ahead = invocation->read_ahead, .as_terminal = tty},
                    {out, 1, .as_terminal = tty},
                    {merges ? ROUTE_MERGE : out, 2, .as_terminal = tty}},
        .timeout_ms = spec->limits.timeout_ms,
        .wants_evidence = is_captured || spec->result_file || spec->log_file || spec->why,
    };
}

/* The sandbox may have been started from another terminal, or from none. */
static string_list variables_of_job(const struct spec *spec, const struct context *context,
                                    struct arena *arena)
{
    string_list variables = {0}, asked = plan_variables(spec, context->env, arena);
    const char *terminal = env_get(context->env, "TERM");
    if (terminal && *terminal)
        *list_push(arena, &variables) = arena_printf(arena, "TERM=%s", terminal);
    each (variable, &asked)
        *list_push(arena, &variables) = *variable;
    return variables;
}

static void run(const struct invocation *invocation, enum run_streams streams,
                struct remote *remote, struct result *result)
{
    int64_t began = clock_now();
    result->under_runsc = invocation->spec.runtime == RUNTIME_RUNSC;
    struct context context = context_here(result->arena, invocation);
    struct error error;
    struct records records;
    struct questions questions;
    scoped_fd signals = -1;
    bool is_as_is = invocation->spec.if_inside == INSIDE_RUN && streams == STREAMS_CALLER &&
                    !invocation->spec.image && invocation->spec.runtime == RUNTIME_NATIVE &&
                    is_inside_without_nesting();
    if (!open_records(&invocation->spec, &context, &records, &error) ||
        !questions_open(&questions, invocation->ask_fd, &error) ||
        (is_as_is ? !run_as_is(invocation, result, &error) : (signals = signals_open(&error)) < 0))
        result_fail(result, &error);
    if (signals < 0) {
        write_records(invocation, &(struct plan){0}, &records, result);
        return;
    }

    struct supervisor *supervisor = arena_alloc(result->arena, sizeof *supervisor);
    struct job job = describe_job(invocation, streams);
    supervisor->spec = &invocation->spec;
    supervisor->context = &context;
    supervisor->remote = remote;
    supervisor->questions = &questions;
    if (remote) {
        context_add_output(&context, result->arena, records.result);
        job.cwd = invocation->spec.chdir;
        job.env = variables_of_job(&invocation->spec, &context, result->arena);
    }
    job.result = *result;
    run_in_foreground(supervisor, &job, signals);
    questions_close(&questions);
    *result = job.result;
    result->duration = clock_now() - began;
    write_records(invocation, &supervisor->box.plan, &records, result);
}

void run_command(const struct invocation *invocation, enum run_streams streams,
                 struct result *result)
{
    run(invocation, streams, NULL, result);
}

void run_remotely(const struct invocation *invocation, struct remote *remote, struct result *result)
{
    run(invocation, STREAMS_CALLER, remote, result);
}

void run_refuse(const struct invocation *invocation, const struct error *error,
                struct result *result)
{
    struct error lesser;
    struct records records;
    struct context context = context_here(result->arena, invocation);
    open_records(&invocation->spec, &context, &records, &lesser);
    result_fail(result, error);
    write_records(invocation, &(struct plan){0}, &records, result);
}
