#include "base/text.h"
#include "cli/commands.h"
#include "mcp/server.h"
#include "report/mask.h"

int command_mcp(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    int exit_code;
    if (!fault && invocation->command.words.count)
        fail(&error, "hutch mcp takes only options, not \"%s\"; the client sends the commands",
             invocation->command.words.items[0]);
    else if (!fault && server_run(invocation, arena, &exit_code, &error))
        return exit_code;

    /* Standard output is the protocol's alone, and clients show standard error in their logs. */
    say("%s", mask_keys(arena, &invocation->spec, fault ? fault->text : error.text));
    return EXIT_SETUP_FAILED;
}
