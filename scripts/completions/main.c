#include <ctype.h>
#include <stdio.h>

#include "base/data.h"
#include "base/text.h"
#include "completions.h"

const struct command commands[] = {
    {"run", "run one command in a sandbox", FOR_RUN, .takes_command = true},
    {"shell", "start an interactive shell in a sandbox", FOR_SHELL},
    {"start", "start a sandbox that stays", FOR_START, .takes_command = true},
    {"exec", "run a command in a sandbox that was started", FOR_EXEC, .takes_command = true},
    {"ps", "list the sandboxes that were started", FOR_PS},
    {"logs", "print a detached job's output", FOR_LOGS},
    {"allow", "add hosts or ports to a sandbox while it runs", FOR_ALLOW},
    {"ask", "answer the questions of a sandbox that was started", FOR_ASK},
    {"stop", "stop a sandbox, or one of its jobs", FOR_STOP},
    {"trust", "use the workspace's .hutch.conf", FOR_TRUST},
    {"explain", "print what run would build", FOR_EXPLAIN, .takes_command = true},
    {"draft", "review, keep or drop a draft", FOR_DRAFT,
     .actions = "list diff apply undo copy discard"},
    {"image", "pull, build, list or remove images", FOR_IMAGE, .actions = "pull build list remove"},
    {"prune", "show and bound what hutch stores", FOR_PRUNE},
    {"mcp", "serve sandboxed tools to an agent", FOR_MCP},
    {"doctor", "try each wall on this machine", FOR_DOCTOR},
    {"scope", "run a program in a delegated cgroup", FOR_SCOPE, .takes_command = true},
    {0},
};

option_list options_of(struct arena *arena, const struct command *command)
{
    option_list options = {0};
    for (const struct option_entry *option = option_table; option->name; option++)
        if (option->audience & command->audience)
            *list_push(arena, &options) = *option;
    return options;
}

/* In "NAME|FILE" or "DIR[:DEST]|none", what is in lower case stands for itself. */
struct offer offer_for(struct arena *arena, const struct option_entry *option)
{
    struct offer offer = {0};
    string_list forms = text_split(arena, option->value, "|"), words = {0};
    each (form, &forms)
        if (islower((unsigned char)**form))
            *list_push(arena, &words) = *form;
        else if (starts_with(*form, "DIR"))
            offer.paths = PATHS_FOLDERS;
        else if (starts_with(*form, "PATH") || same(*form, "FILE") || same(*form, "GLOB"))
            offer.paths = PATHS_ALL;

    for (const struct data_file *file = data_files; file->name; file++)
        if (same(option->name, "profile") && ends_with(file->name, ".conf"))
            *list_push(arena, &words) = arena_strndup(arena, file->name, strcspn(file->name, "."));
    offer.words = text_join(arena, &words, " ");
    return offer;
}

const char *escape_any(struct arena *arena, const char *text, const char *special)
{
    struct buffer escaped = {.arena = arena};
    for (; *text; text++) {
        buffer_add(&escaped, "\\", strchr(special, *text) != NULL);
        buffer_add(&escaped, text, 1);
    }
    return buffer_text(&escaped);
}

int main(int argc, char **argv)
{
    scoped_arena arena = {0};
    const char *shell = argc == 2 ? argv[1] : "";
    if (same(shell, "bash")) {
        print_bash(&arena);
    } else if (same(shell, "zsh")) {
        print_zsh(&arena);
    } else if (same(shell, "fish")) {
        print_fish(&arena);
    } else {
        fputs("usage: completer bash|zsh|fish\n", stderr);
        return 2;
    }
    return fflush(stdout) != 0 || ferror(stdout);
}
