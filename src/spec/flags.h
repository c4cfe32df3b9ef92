/* A command line, turned into an invocation. */
#pragma once

#include "spec/options.h"

/*
 * Applies the default profile, the project's, `base_profile` unless it is NULL, each -p, and last
 * the other flags, so that flags win. `words` ends with NULL. Those that are not options become the
 * command's `words`: for `hutch draft` wherever they stand, for the others from the first one on.
 *
 * Even when it fails it sets --json, --result and --log, so that the failure is reported as asked.
 */
bool flags_parse(struct invocation *invocation, struct arena *arena, enum audience audience,
                 const char *base_profile, char *const *words, struct error *error);
