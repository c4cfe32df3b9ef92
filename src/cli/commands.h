/* The commands. Each takes the words after its name, ending with NULL, and gives the exit code. */
#pragma once

#include "spec/options.h"

int command_run(struct arena *arena, char *const *words);
int command_shell(struct arena *arena, char *const *words);
int command_explain(struct arena *arena, char *const *words);
int command_doctor(struct arena *arena, char *const *words);
int command_scope(struct arena *arena, char *const *words);
int command_draft(struct arena *arena, char *const *words);
int command_mcp(struct arena *arena, char *const *words);

struct command {
    const char *name;
    enum audience audience;
    int (*main)(struct arena *arena, char *const *words);
    const char *summary;
    const char *usage; /* one form on each line */
};

/* Ends with an entry whose name is NULL. */
extern const struct command command_table[];

int print_overview(void);

/* For a spec with `help` set: prints the command's usage and its options, and gives 0. */
int print_help(enum audience audience);
