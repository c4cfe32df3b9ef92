#include <stdio.h>

#include "base/text.h"
#include "completions.h"

/* For the parts of an _arguments specification, where these characters have a meaning. */
static const char *escape(struct arena *arena, const char *text)
{
    return escape_any(arena, text, "[]:\\");
}

static const char *value_part(struct arena *arena, const struct option_entry *option)
{
    if (!option->value)
        return "";
    struct offer offer = offer_for(arena, option);
    const char *files = offer.paths == PATHS_FOLDERS ? "_files -/" : "_files";
    const char *action =
        offer.paths == PATHS_NONE ? (*offer.words ? arena_printf(arena, "(%s)", offer.words) : " ")
        : *offer.words            ? arena_printf(arena, "{compadd -- %s; %s}", offer.words, files)
                                  : files;
    return arena_printf(arena, ":%s:%s", escape(arena, option->value), action);
}

static void print_option(struct arena *arena, const struct option_entry *option)
{
    const char *rest =
        arena_printf(arena, "[%s]%s", escape(arena, option->help), value_part(arena, option));
    printf(" \\\n        %s", text_quote(arena, arena_printf(arena, "*--%s%s%s", option->name,
                                                             option->value ? "=" : "", rest)));
    if (option->letter)
        printf(" \\\n        %s", text_quote(arena, arena_printf(arena, "*-%c%s%s", option->letter,
                                                                 option->value ? "+" : "", rest)));
}

static void print_command(struct arena *arena, const struct command *command)
{
    printf("%s)\n    _arguments -S", command->name);
    option_list options = options_of(arena, command);
    each (option, &options)
        print_option(arena, option);
    if (command->takes_command)
        printf(" \\\n        '(-)1:command:_command_names -e' '*::arguments:_normal'");
    if (command->actions)
        printf(" \\\n        '1:action:(%s)' '2:name: ' '*:path:_files'", command->actions);
    puts("\n    ;;");
}

void print_zsh(struct arena *arena)
{
    puts("#compdef hutch\n# Generated from hutch's table of options\n");
    puts("if ((CURRENT == 2)); then\n    local -a names=(");
    for (const struct command *command = commands; command->name; command++)
        printf("        %s\n",
               text_quote(arena, arena_printf(arena, "%s:%s", command->name, command->help)));
    puts("    )\n    _describe command names\n    return\nfi\n");

    puts("shift words\n((CURRENT--))\ncase $words[1] in");
    for (const struct command *command = commands; command->name; command++)
        print_command(arena, command);
    puts("esac");
}
