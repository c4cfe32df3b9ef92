/* What the model is told about its sandbox, written from the policy in force. */
#pragma once

#include "mcp/tools.h"

const char *describe_tool(const struct toolbox *toolbox, enum tool tool, struct arena *arena);

/* For the client's system prompt. */
const char *describe_server(const struct plan *plan, struct arena *arena);

/* Whether a command can change the user's own files. */
bool changes_the_host(const struct plan *plan);

bool reaches_a_network(const struct plan *plan);
