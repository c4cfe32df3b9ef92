/* The job that each call becomes. */
#pragma once

#include "mcp/tools.h"

/* For the audit trail: the command line as it would be if an argument could have any size. */
string_list tool_command(const struct toolbox *toolbox, const struct tool_use *use,
                         struct arena *arena);

/* The descriptors of the job's input and script are the caller's to close. */
bool tool_prepare_job(const struct toolbox *toolbox, const struct tool_use *use, struct job *job,
                      struct error *error);
