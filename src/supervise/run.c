#include "supervise/run.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "planner/planner.h"
#include "report/report.h"
#include "supervise/signals.h"
#include "supervise/supervisor.h"

/* --result and --log. They are opened first, so that no run goes unrecorded. */
struct records {
    int result, log;
};

static bool open_records(const struct invocation *invocation, struct records *records,
                         struct error *error)
{
    const struct spec *spec = &invocation->spec;
    scoped_arena arena = {0};
    struct context context = context_here(&arena, invocation);
    *records = (struct records){-1, -1};
    bool opened = true;
    if (spec->log_file &&
        (records->log = open_output_file(spec, &context, spec->log_file, O_APPEND, error)) < 0)
        opened = fail_within(error, "--log");
    if (spec->result_file &&
        (records->result = open_output_file(spec, &context, spec->result_file, O_TRUNC, error)) < 0)
        opened = fail_within(error, "--result");
    return opened;
}

static void write_records(const struct invocation *invocation, const struct plan *plan,
                          struct records *records, struct result *result)
{
    const struct spec *spec = &invocation->spec;
    const string_list *command =
        plan && plan->argv.count ? &plan->argv : &invocation->command.words;
    if (records->log >= 0 && !report_log(records->log, spec, plan, command, result))
        result_note(result, "Cannot write to %s: %s.", spec->log_file, strerror(errno));
    if (records->result >= 0 && !json_write_line(records->result, report_json(result)))
        result_note(result, "Cannot write to %s: %s.", spec->result_file, strerror(errno));
    fd_close(&records->log);
    fd_close(&records->result);
}

static bool launch(struct box *box, enum run_streams mode, struct result *result,
                   struct error *error)
{
    const struct spec *spec = box->plan.spec;
    scoped_fd signals = signals_open(error);
    if (signals < 0 || !box_equip(box, 1, error))
        return false;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        result->limits_by[limit] = limits_mechanism(box->limits, limit);

    int64_t timeout = (int64_t)spec->limits.timeout_ms * MILLISECOND;
    box->launch.deadline = timeout ? clock_now() + timeout : NEVER;
    box->launch.lingers = mode == STREAMS_CAPTURED || box->invocation->json || spec->result_file ||
                          spec->log_file || spec->why;

    struct streams streams;
    bool started =
        streams_open(&streams, mode, box->invocation, &box->launch, result->arena, error) &&
        box_start(box, result, error) && streams_connect(&streams, &box->sandbox, error);
    if (started)
        supervise(box, &streams, signals, result);
    sandbox_close(&box->sandbox);
    streams_close(&streams, result);
    if (started)
        plan_review(&box->plan, result);
    return started;
}

void run_command(const struct invocation *invocation, enum run_streams streams,
                 struct result *result)
{
    int64_t began = clock_now();
    struct error error;
    struct records records;
    if (!open_records(invocation, &records, &error)) {
        result_fail(result, &error);
        write_records(invocation, NULL, &records, result);
        return;
    }

    struct box box;
    if (!box_plan(&box, invocation, result->arena, result, &error) ||
        !launch(&box, streams, result, &error))
        result_fail(result, &error);
    box_close(&box, result);
    result->duration = clock_now() - began;
    write_records(invocation, &box.plan, &records, result);
}

void run_refuse(const struct invocation *invocation, const struct error *error,
                struct result *result)
{
    struct error lesser;
    struct records records;
    open_records(invocation, &records, &lesser);
    result_fail(result, error);
    write_records(invocation, NULL, &records, result);
}
