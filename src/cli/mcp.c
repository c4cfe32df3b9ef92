#include "base/text.h"
#include "cli/commands.h"
#include "mcp/server.h"
#include "spec/flags.h"

static bool check_usage(const struct spec *spec, struct error *error)
{
    if (spec->command.count)
        return fail(error,
                    "hutch mcp takes only options, not \"%s\"; the client sends the commands",
                    spec->command.items[0]);
    return true;
}

int command_mcp(struct arena *arena, char *const *words)
{
    struct spec spec = {0};
    struct error error;
    int exit_code;
    bool parsed = flags_parse(&spec, arena, FOR_MCP, "agent", words, &error);
    if (parsed && spec.help)
        return print_help(FOR_MCP);
    if (parsed && check_usage(&spec, &error) && server_run(&spec, arena, &exit_code, &error))
        return exit_code;

    /* Standard output is the protocol's alone, and clients show standard error in their logs. */
    say("%s", error.text);
    return EXIT_SETUP_FAILED;
}
