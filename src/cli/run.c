/* hutch run and hutch shell. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "report/report.h"
#include "spec/flags.h"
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

static void print_json(const struct result *result)
{
    signals_release();
    if (!json_write_line(STDOUT_FILENO, report_json(result)) && errno != EPIPE)
        say("cannot write the result: %s", strerror(errno));
}

static int run(struct arena *arena, enum audience audience, char *const *words)
{
    struct invocation invocation = {.command.interactive = audience == FOR_SHELL};
    struct result result = {.arena = arena};
    struct error error;
    bool parsed = flags_parse(&invocation, arena, audience, NULL, words, &error);
    if (parsed && invocation.help)
        return print_help(audience);

    if (parsed && check_command(&invocation.command, &error))
        run_command(&invocation, STREAMS_CALLER, &result);
    else
        run_refuse(&invocation, &error, &result);

    if (invocation.json)
        print_json(&result);
    else
        report_print(&invocation, &result);
    if (result.interrupted)
        die_of_interrupt();
    return result.exit_code;
}

int command_run(struct arena *arena, char *const *words)
{
    return run(arena, FOR_RUN, words);
}

int command_shell(struct arena *arena, char *const *words)
{
    return run(arena, FOR_SHELL, words);
}
