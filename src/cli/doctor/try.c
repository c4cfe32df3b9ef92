/* Runs a probe, in a sandbox and as a control. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/helper.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/probe.h"
#include "spec/flags.h"
#include "supervise/run.h"

#define PROGRAM_INSIDE "/doctor/hutch"

struct result doctor_run(struct doctor *doctor, const struct attempt *attempt)
{
    struct arena *arena = doctor->arena;
    if (doctor->cancelled_by)
        return (struct result){.arena = arena, .status = STATUS_CANCELLED, .message = ""};

    const char *common[] = {"--workspace", "none", "--timeout", "60s"};
    const char *command[] = {PROGRAM_INSIDE, "probe", attempt->probe, attempt->argument, NULL};
    string_list words = {0};
    for (size_t i = 0; i < COUNT(common); i++)
        *list_push(arena, &words) = common[i];
    for (size_t i = 0; i < COUNT(attempt->options) && attempt->options[i]; i++)
        *list_push(arena, &words) = attempt->options[i];
    for (size_t i = 0; i < COUNT(command); i++)
        *list_push(arena, &words) = command[i];

    struct result result = {.arena = arena};
    struct invocation invocation = {0};
    struct error error;
    if (!flags_parse(&invocation, arena, FOR_RUN, NULL, (char *const *)words.items, &error)) {
        result_fail(&result, &error);
        return result;
    }
    *list_push(arena, &invocation.spec.paths) =
        (struct path_rule){ACCESS_RO, doctor->program, PROGRAM_INSIDE, {.label = "hutch doctor"}};
    invocation.spec.log_file = invocation.spec.result_file = NULL;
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
    struct helper helper;
    struct error ignored;
    if (!helper_start(&helper, &task, &ignored))
        return false;
    helper_wait(&helper, &ignored);
    return WIFEXITED(helper.status) && WEXITSTATUS(helper.status) == PROBE_THROUGH;
}

struct check *doctor_try(struct doctor *doctor, const char *name, const struct attempt *attempt,
                         const char *holds, struct result *result)
{
    struct arena *arena = doctor->arena;
    bool has_control = !doctor->cancelled_by && control_gets_through(attempt);
    *result = doctor_run(doctor, attempt);
    bool exited = result->status == STATUS_EXITED;
    bool stopped = exited ? result->exit_code == PROBE_STOPPED
                          : attempt->stops_as && result->status == attempt->stops_as;

    struct check *check = list_push(arena, &doctor->checks);
    *check = (struct check){.name = name, .state = MISSING};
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
