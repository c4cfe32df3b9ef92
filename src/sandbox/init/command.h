/* The command's process, from its fork to its exec. */
#pragma once

#include "sandbox/sandbox.h"

/* Resets signals, sets the limits of one process, and drops every privilege. Needs no file. */
bool command_confine(const struct launch *launch, struct error *error);

/* Makes `stdio` descriptors 0, 1 and 2, and closes all others but `channel`. */
bool command_take_stdio(const struct plan *plan, const int stdio[3], int channel,
                        struct error *error);

/* Loads the filters, and sends REPORT_FILTERED with the descriptor for their referrals. */
bool command_load_filters(const struct launch *launch, int channel, struct error *error);

/* Returns only on failure, with errno in the error's code. */
void command_exec(const char *program, char *const *argv, char **envp, struct error *error);

/*
 * The whole life of the plan's command. It does what it can while init is still building the
 * mounts, then waits for a byte from `gate`, unless that is -1. If `makes_network` it first makes
 * the network namespace, and writes a byte to `gate` when that is done.
 */
_Noreturn void command_main(const struct launch *launch, int channel, int gate, bool makes_network,
                            struct arena *arena);
