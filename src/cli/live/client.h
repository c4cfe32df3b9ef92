/* What the commands about a live sandbox share. */
#pragma once

#include <jansson.h>

#include "cli/commands.h"
#include "control/control.h"

/* Connects to the sandbox that the invocation names. -1 on failure. */
int connect_to_named(struct live_address *address, const struct invocation *invocation,
                     struct arena *arena, struct error *error);

/*
 * Has the invocation's command run detached, or with none waits for the sandbox to stand. Gives the
 * job's number. If it did not start, that is 0 and the result says why.
 */
uint64_t detach_job(int socket, const struct live_address *address,
                    const struct invocation *invocation, struct result *result);

/* One entry of `hutch ps --json`, or NULL. */
json_t *ask_status(int socket, const struct live_address *address, struct arena *arena,
                   struct error *error);

/* Says the error, and gives the exit code. */
int refuse_with(const struct error *error);
