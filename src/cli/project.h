/* A project's own profile: the .hutch.conf at the top of the workspace, once it is trusted. */
#pragma once

#include "cli/commands.h"

/* flags_parse for a command, with that profile if there is one. */
bool parse_with_project(struct invocation *invocation, struct arena *arena,
                        const struct command *command, char *const *words, struct error *error);
