/* hutch scope: starts a program, unsandboxed, where the runs below it get their cgroups at once. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "limits/limits.h"
#include "spec/flags.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

int command_scope(struct arena *arena, char *const *words)
{
    struct invocation invocation = {0};
    struct error error;
    if (!flags_parse(&invocation, arena, FOR_SCOPE, NULL, words, &error)) {
        say("%s", error.text);
        return EXIT_SETUP_FAILED;
    }
    if (invocation.help)
        return print_help(FOR_SCOPE);
    if (invocation.command.words.count == 0) {
        say("scope needs a program to start, as in: hutch scope -- bash");
        return EXIT_SETUP_FAILED;
    }

    /* A scope is no wall. Each run still holds its limits, or refuses to start. */
    if (!limits_enter_scope(&error) && !invocation.quiet)
        say("starting without a delegated cgroup: %s", error.text);

    *list_push(arena, &invocation.command.words) = NULL;
    execvp(invocation.command.words.items[0], (char *const *)invocation.command.words.items);
    fail_errno(&error, "start %s", invocation.command.words.items[0]);
    say("%s", error.text);
    return error.code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
