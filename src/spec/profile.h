/* Profiles: files of `key = value` lines, whose keys are the options. */
#pragma once

#include "spec/invocation.h"

enum { MAX_PROFILES = 64 };

/* A built-in profile, one of the user's own, or a file if `name` has a slash or ends in .conf. */
bool profile_apply(struct invocation *invocation, struct arena *arena, const char *name,
                   struct error *error);

/*
 * For a profile that a command applies unasked. A file of the user's with the same name is left
 * out, since it may have been written to open walls only where -p names it.
 */
bool profile_apply_built_in(struct invocation *invocation, struct arena *arena, const char *name,
                            struct error *error);

/* The invocation's `project_text`, if it has one. */
bool profile_apply_project(struct invocation *invocation, struct arena *arena, struct error *error);

/* `label` names the text in errors and origins. */
bool profile_apply_text(struct invocation *invocation, struct arena *arena, const char *label,
                        const char *text, size_t size, struct error *error);
