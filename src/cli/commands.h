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

/* For a spec with `help` set: prints the command's usage and its options, and gives 0. */
int print_help(enum audience audience);
