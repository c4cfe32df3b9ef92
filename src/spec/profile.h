/* Profiles: files of `key = value` lines, whose keys are the options. */
#pragma once

#include "spec/invocation.h"

enum { MAX_PROFILES = 64 };

/* A built-in profile, one of the user's own, or a file if `name` has a slash or ends in .conf. */
bool profile_apply(struct invocation *invocation, struct arena *arena, const char *name,
                   struct error *error);

/* The invocation's `project_text`, if it has one. */
bool profile_apply_project(struct invocation *invocation, struct arena *arena, struct error *error);

/* `label` names the text in errors and origins. */
bool profile_apply_text(struct invocation *invocation, struct arena *arena, const char *label,
                        const char *text, size_t size, struct error *error);
