/*
 * Links that an earlier run may have planted, in whatever workspace it had. For each folder that a
 * run could write to, the store has a link of its own, which was made before the first such run.
 */
#pragma once

#include "base/arena.h"

/* STATE/written/HASH */
const char *written_record(struct arena *arena, const char *state, const char *folder);

/* The deepest folder above `link` that runs could write to by the time it was made, or NULL. */
const char *written_folder_of(struct arena *arena, const char *state, const char *link);

/* Whether a link leads out of a folder, or nowhere. */
bool link_leaves(struct arena *arena, const char *link, const char *folder);

/* The error for a link that is not followed. Its code is ELOOP. */
bool fail_planted(struct arena *arena, const char *link, struct error *error);

/* The current directory as the caller's shell reached it: $PWD if that leads to `cwd`. */
const char *cwd_as_named(char *const *env, const char *cwd);
