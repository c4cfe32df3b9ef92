/* Shell completions, written at build time from the table of options. */
#pragma once

#include "spec/options.h"

struct command {
    const char *name, *help;
    enum audience audience;
    bool takes_command;  /* what follows the options is another command line */
    const char *actions; /* words that can follow, or NULL */
};

/* Ends with an entry whose name is NULL. */
extern const struct command commands[];

/* What can be offered for an option's value. */
struct offer {
    const char *words; /* between spaces */
    enum { PATHS_NONE, PATHS_FOLDERS, PATHS_ALL } paths;
};

struct offer offer_for(struct arena *arena, const struct option_entry *option);

typedef LIST(struct option_entry) option_list;

option_list options_of(struct arena *arena, const struct command *command);

/* Puts a backslash before each of the `special` characters. */
const char *escape_any(struct arena *arena, const char *text, const char *special);

void print_bash(struct arena *arena);
void print_zsh(struct arena *arena);
void print_fish(struct arena *arena);
