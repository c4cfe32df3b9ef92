/* hutch scope: starts a program, unsandboxed, where the runs below it get their cgroups at once. */
#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "limits/limits.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

int command_scope(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    struct error error;
    string_list *words = &invocation->command.words;
    if (fault || !words->count) {
        say("%s",
            fault ? fault->text : "scope needs a program to start, as in: hutch scope -- bash");
        return EXIT_SETUP_FAILED;
    }

    /* A scope is no wall. Each run still holds its limits, or refuses to start. */
    if (!limits_enter_scope(&error) && !invocation->quiet)
        say("starting without a delegated cgroup: %s", error.text);

    *list_push(arena, words) = NULL;
    execvp(words->items[0], (char *const *)words->items);
    fail_errno(&error, "start %s", words->items[0]);
    say("%s", error.text);
    return error.code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
