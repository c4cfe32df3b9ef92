#include "base/text.h"
#include "cli/commands.h"

int command_mcp(struct arena *arena, char *const *words)
{
    (void)arena, (void)words;
    say("this build has no mcp command");
    return EXIT_SETUP_FAILED;
}
