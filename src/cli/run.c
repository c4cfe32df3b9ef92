/* hutch run and hutch shell. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "report/report.h"
#include "supervise/run.h"
#include "supervise/signals.h"

static bool check_command(const struct command_line *command, struct error *error)
{
    if (command->interactive && (command->words.count || command->shell_text))
        return fail(error, "hutch shell takes no command; use hutch run for one");
    if (!command->interactive && !command->words.count && !command->shell_text)
        return fail(error, "no command is given; try hutch run COMMAND, or hutch run --help");
    return true;
}

int finish_run(const struct invocation *invocation, struct result *result)
{
    result->spec = &invocation->spec;
    if (invocation->json) {
        signals_release();
        if (!json_write_line(STDOUT_FILENO, report_json(result)) && errno != EPIPE) {
            say("cannot write the result: %s", strerror(errno));
            result->exit_code = result->exit_code ?: 1;
        }
    } else {
        report_print(invocation, result);
    }
    if (result->interrupted)
        die_of_interrupt();
    return result->exit_code;
}

int command_run(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct result result = {.arena = arena, .spec = &invocation->spec};
    struct error error;
    if (!fault && check_command(&invocation->command, &error))
        run_command(invocation, STREAMS_CALLER, &result);
    else
        run_refuse(invocation, fault ?: &error, &result);
    return finish_run(invocation, &result);
}
