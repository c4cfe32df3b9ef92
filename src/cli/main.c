#include "cli/commands.h"

int main(int argc, char **argv)
{
    (void)argc;
    scoped_arena arena = {0};
    return command_run(&arena, argv + 1);
}
