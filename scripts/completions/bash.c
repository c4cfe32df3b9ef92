#include <stdio.h>

#include "base/text.h"
#include "completions.h"

static const char main_function[] =
    "_hutch()\n"
    "{\n"
    "    local cur prev words cword split options actions takes_command takes_name choices paths "
    "i\n"
    "    _init_completion -s || return\n"
    "    if ((cword == 1)); then\n"
    "        mapfile -t COMPREPLY < <(compgen -W '%s--help --version' -- \"$cur\")\n"
    "        return\n"
    "    fi\n"
    "    _hutch_command \"${words[1]}\" || return\n"
    "\n"
    "    # Options end at the first word of the command. Readline splits words at : and =.\n"
    "    for ((i = 2; takes_command && i < COMP_CWORD + 1; i++)); do\n"
    "        [[ ${COMP_WORDS[i]} == [:=] || ${COMP_WORDS[i - 1]} == [:=] ]] && continue\n"
    "        _hutch_value \"${COMP_WORDS[i - 1]}\" && continue\n"
    "        [[ ${COMP_WORDS[i]} == -* && ${COMP_WORDS[i - 1]} != -- ]] && continue\n"
    "        ((takes_name && i == COMP_CWORD)) && return\n"
    "        ((takes_name)) && takes_name=0 && continue\n"
    "        _command_offset \"$i\"\n"
    "        return\n"
    "    done\n"
    "\n"
    "    if _hutch_value \"$prev\"; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$cur\")\n"
    "        [[ $paths == folders ]] && _filedir -d\n"
    "        [[ $paths == all ]] && _filedir\n"
    "    elif [[ $cur == -* || ! $actions ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$options\" -- \"$cur\")\n"
    "    elif ((cword == 2)); then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$actions\" -- \"$cur\")\n"
    "    fi\n"
    "    return 0\n"
    "}\n"
    "complete -F _hutch hutch\n";

static void print_commands(struct arena *arena)
{
    puts("_hutch_command()\n{\n    case $1 in");
    for (const struct command *command = commands; command->name; command++) {
        printf("    %s) takes_command=%d takes_name=%d actions='%s' options='", command->name,
               command->takes_command, (command->audience & FOR_NAMED) != 0,
               command->actions ? command->actions : "");
        option_list options = options_of(arena, command);
        each (option, &options)
            printf("--%s ", option->name);
        puts("' ;;");
    }
    puts("    *) return 1 ;;\n    esac\n}\n");
}

static void print_values(struct arena *arena)
{
    static const char *const paths[] = {
        [PATHS_NONE] = "none", [PATHS_FOLDERS] = "folders", [PATHS_ALL] = "all"};
    puts("_hutch_value()\n{\n    case $1 in");
    for (const struct option_entry *option = option_table; option->name; option++) {
        if (!option->value)
            continue;
        struct offer offer = offer_for(arena, option);
        printf("    --%s", option->name);
        if (option->letter)
            printf(" | -%c", option->letter);
        printf(") choices='%s' paths=%s ;;\n", offer.words, paths[offer.paths]);
    }
    puts("    *) return 1 ;;\n    esac\n}\n");
}

void print_bash(struct arena *arena)
{
    puts("# bash completion for hutch, generated from its table of options\n");
    print_commands(arena);
    print_values(arena);

    struct buffer names = {.arena = arena};
    for (const struct command *command = commands; command->name; command++)
        buffer_printf(&names, "%s ", command->name);
    printf(main_function, buffer_text(&names));
}
