#include <stdio.h>

#include "base/text.h"
#include "completions.h"

/* Options end at the first word that is not one; __hutch_rest prints the words from there on. */
static const char functions[] =
    "function __hutch_rest\n"
    "    set -l words (commandline -opc)\n"
    "    set -e words[1..2]\n"
    "    while string match -q -- '-*' $words[1]; and test $words[1] != --\n"
    "        contains -- $words[1] %s; and set -e words[1]\n"
    "        set -e words[1]\n"
    "    end\n"
    "    string join \\n -- $words\n"
    "end\n"
    "\n"
    "function __hutch_is\n"
    "    set -l words (commandline -opc)\n"
    "    test \"$words[2]\" = $argv[1]\n"
    "end\n"
    "\n"
    "function __hutch_at_start\n"
    "    test (count (__hutch_rest)) = 0\n"
    "end\n"
    "\n"
    "function __hutch_command\n"
    "    set -l words (__hutch_rest)\n"
    "    test \"$words[1]\" = --; and set -e words[1]\n"
    "    set -l line (string join ' ' -- (string escape -- $words) (commandline -ct))\n"
    "    complete \"--do-complete=$line\"\n"
    "end\n"
    "\n"
    "complete -c hutch -f\n";

static void print_option(struct arena *arena, const char *condition,
                         const struct option_entry *option)
{
    printf("complete -c hutch -n '%s' -l %s", condition, option->name);
    if (option->letter)
        printf(" -s %c", option->letter);
    if (option->value) {
        struct offer offer = offer_for(arena, option);
        printf(" %s -a '%s%s'", offer.paths == PATHS_ALL ? "-rF" : "-x", offer.words,
               offer.paths == PATHS_FOLDERS ? " (__fish_complete_directories)" : "");
    }
    printf(" -d '%s'\n", escape_any(arena, option->help, "'\\"));
}

static void print_command(struct arena *arena, const struct command *command)
{
    printf("\ncomplete -c hutch -n __fish_is_first_arg -a %s -d '%s'\n", command->name,
           escape_any(arena, command->help, "'\\"));
    const char *chosen = arena_printf(arena, "__hutch_is %s", command->name);
    const char *at_start = arena_printf(arena, "%s; and __hutch_at_start", chosen);
    option_list options = options_of(arena, command);
    each (option, &options)
        print_option(arena, command->takes_command ? at_start : chosen, option);
    if (command->takes_command)
        printf("complete -c hutch -n '%s' -a '(__hutch_command)'\n", chosen);
    if (command->actions)
        printf("complete -c hutch -n '%s' -a '%s'\n", at_start, command->actions);
}

void print_fish(struct arena *arena)
{
    struct buffer valued = {.arena = arena};
    for (const struct option_entry *option = option_table; option->name; option++) {
        if (option->value)
            buffer_printf(&valued, " --%s", option->name);
        if (option->value && option->letter)
            buffer_printf(&valued, " -%c", option->letter);
    }

    puts("# fish completion for hutch, generated from its table of options\n");
    printf(functions, buffer_text(&valued) + 1);
    for (const struct command *command = commands; command->name; command++)
        print_command(arena, command);
}
