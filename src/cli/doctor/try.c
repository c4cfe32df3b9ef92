/* Runs a probe, in a sandbox and as a control. */
#include <unistd.h>

#include "base/clock.h"
#include "base/helper.h"
#include "cli/doctor/doctor.h"
#include "spec/flags.h"
#include "supervise/run.h"

#define PROGRAM_INSIDE "/doctor/hutch"

/* The caller's default.conf is there for its walls. The rest needs a workspace, or an image. */
static void leave_out_the_work(struct invocation *invocation)
{
    struct spec *spec = &invocation->spec;
    spec->log_file = spec->result_file = spec->draft = spec->chdir = NULL;
    spec->discard = spec->pretends_root = false;
    spec->home = spec->home == HOME_KEEP ? HOME_FRESH : spec->home;
    spec->cache = CACHE_FRESH;
    invocation->command.shell_text = NULL;
}

struct result doctor_run(struct doctor *doctor, const struct attempt *attempt)
{
    struct arena *arena = doctor->arena;
    if (doctor->cancelled_by)
        return (struct result){.arena = arena, .status = STATUS_CANCELLED, .message = ""};

    const char *option = attempt->option ? attempt->option : "--quiet";
    const char *words[] = {"--workspace=none", "--timeout=60s",   option, PROGRAM_INSIDE, "probe",
                           attempt->probe,     attempt->argument, NULL};
    struct result result = {.arena = arena};
    struct invocation invocation = {0};
    struct error error;
    if (!flags_parse(&invocation, arena, FOR_RUN, NULL, (char *const *)words, &error)) {
        result_fail(&result, &error);
        return result;
    }
    *list_push(arena, &invocation.spec.paths) =
        (struct path_rule){ACCESS_RO, doctor->program, PROGRAM_INSIDE, {.label = "hutch doctor"}};
    leave_out_the_work(&invocation);
    run_command(&invocation, STREAMS_CAPTURED, &result);
    if (result.status == STATUS_CANCELLED)
        doctor->cancelled_by = result.signal;
    return result;
}

static bool control_gets_through(const struct attempt *attempt)
{
    const char *words[] = {"hutch", "probe", attempt->probe, attempt->argument, NULL};
    struct helper_task task = {"the probe",
                               .argv = (char **)words,
                               .env = environ,
                               .fds = (int[]){0, 1, 2},
                               3,
                               .deadline = clock_now() + 60 * SECOND};
    struct error ignored;
    return helper_run(&task, &ignored);
}

struct check *doctor_try(struct doctor *doctor, const char *name, struct attempt attempt,
                         const char *holds)
{
    struct arena *arena = doctor->arena;
    bool has_control = !doctor->cancelled_by && control_gets_through(&attempt);
    struct check *check = list_push(arena, &doctor->checks);
    *check = (struct check){name, MISSING, .result = doctor_run(doctor, &attempt)};
    const struct result *result = &check->result;
    bool exited = result->status == STATUS_EXITED;
    bool stopped = exited ? result->exit_code == PROBE_STOPPED
                          : attempt.stops_as && result->status == attempt.stops_as;

    if (stopped && has_control) {
        check->state = HOLDS;
        check->detail = holds;
    } else if (stopped) {
        check->state = WEAKER;
        check->detail = "not proven: the probe fails outside the sandbox as well";
    } else if (exited && result->exit_code == PROBE_THROUGH) {
        check->detail = arena_printf(arena, "it is not true that %s", holds);
        check->fix = "hutch explain";
    } else {
        check->detail = arena_printf(arena, "the probe did not run: %s", result->message);
    }
    return check;
}
