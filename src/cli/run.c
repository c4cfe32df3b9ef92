/* hutch run and hutch shell. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "run/report.h"
#include "run/run.h"
#include "run/signals.h"
#include "spec/flags.h"

static bool check_command(const struct spec *spec, struct error *error)
{
    if (spec->interactive && (spec->command.count || spec->shell_text))
        return fail(error, "hutch shell takes no command; use hutch run for one");
    if (!spec->interactive && !spec->command.count && !spec->shell_text)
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
    struct spec spec = {.interactive = audience == FOR_SHELL};
    struct result result = {.arena = arena};
    struct error error;
    bool parsed = flags_parse(&spec, arena, audience, NULL, words, &error);
    if (parsed && spec.help)
        return print_help(audience);

    if (parsed && check_command(&spec, &error))
        run_command(&spec, STREAMS_CALLER, &result);
    else
        run_refuse(&spec, &error, &result);

    if (spec.json)
        print_json(&result);
    else
        report_print(&spec, &result);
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
