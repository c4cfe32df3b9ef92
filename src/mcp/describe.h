/* What the model is told about its sandbox, written from the policy in force. */
#pragma once

#include "mcp/tools.h"

const char *describe_tool(const struct toolbox *toolbox, enum tool tool, struct arena *arena);

/* For the client's system prompt. */
const char *describe_server(const struct toolbox *toolbox, struct arena *arena);

/* Looks whether the draft holds changes already, and gives a sentence that says so, or NULL. */
const char *describe_inherited(const struct toolbox *toolbox, struct arena *arena);

/* A tool's annotations, by which a client decides whether to ask its user first. */
json_t *describe_hints(const struct toolbox *toolbox, enum tool tool);
