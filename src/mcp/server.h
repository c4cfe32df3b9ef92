/* `hutch mcp`: one client on standard input and output, until it goes away. */
#pragma once

#include "spec/invocation.h"

/* False if the server could not start, or could not go on. */
bool server_run(struct invocation *invocation, struct arena *arena, int *exit_code,
                struct error *error);
