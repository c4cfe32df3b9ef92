#include "base/text.h"
#include "cli/commands.h"

int command_run(struct arena *arena, char *const *words)
{
    (void)arena, (void)words;
    say("this build has no run command");
    return EXIT_SETUP_FAILED;
}
