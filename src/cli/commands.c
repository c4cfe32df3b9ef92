#include "cli/commands.h"

#include <stdio.h>

#include "base/text.h"

const struct command command_table[] = {
    {"run", FOR_RUN, command_run, "run one command in a sandbox",
     "run [OPTION...] [--] COMMAND [ARG...]\nrun [OPTION...] -c TEXT"},
    {"shell", FOR_SHELL, command_run, "start an interactive shell in a sandbox",
     "shell [OPTION...]", "shell"},
    {"start", FOR_START, command_start, "start a sandbox that stays, under a name",
     "start NAME [OPTION...] [-- COMMAND [ARG...]]"},
    {"exec", FOR_EXEC, command_exec, "run a command, or a shell, in a sandbox that was started",
     "exec NAME [OPTION...] [[--] COMMAND [ARG...]]\nexec NAME [OPTION...] -c TEXT"},
    {"ps", FOR_PS, command_ps, "list the sandboxes that were started, and their jobs",
     "ps [--all] [--json]"},
    {"logs", FOR_LOGS, command_logs, "print a detached job's output", "logs NAME [JOB] [--follow]"},
    {"allow", FOR_ALLOW, command_allow, "add hosts or ports to a sandbox while it runs",
     "allow NAME OPTION..."},
    {"ask", FOR_ASK, command_ask, "answer the questions of a sandbox that was started with --ask",
     "ask NAME"},
    {"stop", FOR_STOP, command_stop, "stop a sandbox, or one of its jobs", "stop NAME [JOB]"},
    {"explain", FOR_EXPLAIN, command_explain,
     "print what run would build, and who asked for each part", "explain [OPTION...]"},
    {"trust", FOR_TRUST, command_trust, "show the workspace's .hutch.conf, and use it from now on",
     "trust [--revoke]"},
    {"doctor", FOR_DOCTOR, command_doctor, "try each wall on this machine", "doctor [--json]"},
    {"scope", FOR_SCOPE, command_scope, "run an agent or shell in a delegated cgroup",
     "scope [--] PROGRAM [ARG...]"},
    {"draft", FOR_DRAFT, command_draft, "review, keep or drop what a draft changed",
     "draft list\ndraft diff NAME\ndraft apply NAME [PATH...]\ndraft undo [NAME]\n"
     "draft copy FROM TO\ndraft discard NAME"},
    {"image", FOR_IMAGE, command_image, "pull, build, list or remove images",
     "image pull SOURCE [NAME]\nimage build NAME --from IMAGE [OPTION...] -c TEXT\nimage list\n"
     "image remove NAME..."},
    {"prune", FOR_PRUNE, command_prune, "show what hutch stores, and remove what is not needed",
     "prune [--dry-run] [--max-size SIZE] [NAME...]"},
    {"mcp", FOR_MCP, command_mcp, "serve sandboxed tools to an agent", "mcp [OPTION...]", "agent"},
    {0},
};

static void print_options(struct arena *arena, enum audience audience)
{
    const char *heading = NULL;
    for (const struct option_entry *option = option_table; option->name; option++) {
        heading = option->heading ? option->heading : heading;
        if (!(option->audience & audience))
            continue;
        if (heading)
            printf("\n%s:\n", heading);
        heading = NULL;

        const char *letter = option->letter ? arena_printf(arena, "-%c,", option->letter) : "";
        const char *form =
            arena_printf(arena, "--%s %s", option->name, option->value ? option->value : "");
        printf("  %-3s %-30s %s\n", letter, form, option->help);
    }
}

int print_help(struct arena *arena, const struct command *command)
{
    string_list forms = text_split(arena, command->usage, "\n");
    each (form, &forms)
        printf("%s hutch %s\n", form == forms.items ? "Usage:" : "      ", *form);
    printf("\n%c%s.\n", command->summary[0] - 'a' + 'A', command->summary + 1);
    print_options(arena, command->audience);
    return 0;
}

int print_overview(void)
{
    puts("Usage: hutch COMMAND [OPTION...]\n\n"
         "Runs a command with no network, no secrets and limits on. Only the project is "
         "writable.\n\n"
         "Commands:");
    for (const struct command *command = command_table; command->name; command++)
        printf("  %-9s %s\n", command->name, command->summary);
    puts("\n`hutch COMMAND --help` lists a command's options, and `man hutch` has the rest.");
    return 0;
}
