#include "base/text.h"
#include "cli/commands.h"

int command_draft(struct arena *arena, char *const *words)
{
    (void)arena, (void)words;
    say("this build has no draft command");
    return EXIT_SETUP_FAILED;
}
