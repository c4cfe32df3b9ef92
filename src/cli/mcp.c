#include "base/text.h"
#include "cli/commands.h"
#include "mcp/server.h"
#include "spec/flags.h"

static bool check_usage(const struct invocation *invocation, struct error *error)
{
    if (invocation->command.words.count)
        return fail(error,
                    "hutch mcp takes only options, not \"%s\"; the client sends the commands",
                    invocation->command.words.items[0]);
    return true;
}

int command_mcp(struct arena *arena, char *const *words)
{
    struct invocation invocation = {0};
    struct error error;
    int exit_code;
    bool parsed = flags_parse(&invocation, arena, FOR_MCP, "agent", words, &error);
    if (parsed && invocation.help)
        return print_help(FOR_MCP);
    if (parsed && check_usage(&invocation, &error) &&
        server_run(&invocation, arena, &exit_code, &error))
        return exit_code;

    /* Standard output is the protocol's alone, and clients show standard error in their logs. */
    say("%s", error.text);
    return EXIT_SETUP_FAILED;
}
