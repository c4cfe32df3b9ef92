/* What runs, and where it starts. */
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"

static const char *start_directory(const struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *rest = plan->workspace ? path_below(plan->caller.cwd, plan->workspace) : NULL;
    const char *usual = path_join(planner->arena, plan->workspace_dest, rest ? rest : "");
    return planner->spec->chdir ? path_join(planner->arena, usual, planner->spec->chdir) : usual;
}

/* The caller's own shell, if it is one of the system's. */
static const char *interactive_shell(struct planner *planner)
{
    const char *shell = env_get(planner->plan->caller.env, "SHELL");
    if (!shell || !(starts_with(shell, "/bin/") || starts_with(shell, "/usr/")) ||
        access(system_path(planner, shell), X_OK) < 0)
        shell = planner->plan->shell;
    shell = arena_strdup(planner->arena, shell);

    plan_setenv(planner->plan, planner->arena, "SHELL", shell, "hutch shell");
    if (same(path_name(shell), "bash"))
        plan_setenv(planner->plan, planner->arena, "PS1", "\\u@\\h:\\w\\$ ", "hutch shell");
    return shell;
}

bool plan_command(struct planner *planner)
{
    const struct command_line *command = &planner->plan->context->command;
    struct plan *plan = planner->plan;
    plan->cwd = start_directory(planner);
    plan->shell = access(system_path(planner, "/bin/bash"), X_OK) == 0 ? "/bin/bash" : "/bin/sh";

    if (command->shell_text && command->words.count)
        return fail(planner->error, "give either -c TEXT or a command, and quote TEXT as one word");
    if (command->interactive) {
        *list_push(planner->arena, &plan->argv) = interactive_shell(planner);
    } else if (command->shell_text) {
        plan->program = plan->shell;
        *list_push(planner->arena, &plan->argv) = path_name(plan->shell);
        *list_push(planner->arena, &plan->argv) = "-c";
        *list_push(planner->arena, &plan->argv) = command->shell_text;
    } else {
        plan->argv = command->words;
    }
    return true;
}
