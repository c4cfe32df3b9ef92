#include "cli/probe.h"

#include "base/text.h"

int command_probe(struct arena *arena, char *const *words)
{
    (void)arena, (void)words;
    say("there is no such probe");
    return EXIT_SETUP_FAILED;
}
