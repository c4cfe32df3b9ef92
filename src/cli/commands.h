/* The commands. main.c reads their options, and answers --help. */
#pragma once

#include "spec/options.h"
#include "spec/result.h"

/* Gives the exit code. `fault` is NULL, or says what was wrong with the options. */
typedef int command_main(struct arena *arena, struct invocation *invocation,
                         const struct error *fault);

command_main command_run, command_trust, command_explain, command_doctor, command_scope,
    command_draft, command_prune, command_image, command_mcp, command_start, command_exec,
    command_ps, command_logs, command_allow, command_ask, command_stop;

/* Under the name hutch-sh: a shell whose every call runs in one live sandbox. */
int command_sh(struct arena *arena, char *const *words);

/* Prints the result as the invocation asks, and gives the exit code. */
int finish_run(const struct invocation *invocation, struct result *result);

/* The hidden command `hutch probe NAME [ARG]`. */
int command_probe(struct arena *arena, char *const *words);

struct command {
    const char *name;
    enum audience audience;
    command_main *main;
    const char *summary;
    const char *usage;   /* one form on each line */
    const char *profile; /* applied on top of the default one, or NULL */
};

/* Ends with an entry whose name is NULL. */
extern const struct command command_table[];

/* These give the exit code. */
int print_overview(void);
int print_help(struct arena *arena, const struct command *command);
