/* --env-file: variables in the syntax of .env files. */
#pragma once

#include "spec/invocation.h"

/* Adds the file to the spec's `env_files`, unless it is optional and absent. */
bool env_file_read(struct invocation *invocation, struct arena *arena, struct path_rule rule,
                   struct error *error);

/* Adds a NAME=VALUE for each assignment. `text` comes from typed_text. No error shows a value. */
bool env_file_parse(struct arena *arena, const char *label, const char *text, rule_list *variables,
                    struct error *error);
