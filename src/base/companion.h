/*
 * A companion is a second program, hutch-NAME, for a feature that needs a large library. It is
 * linked dynamically and started only on demand, so that hutch itself stays small and quick.
 */
#pragma once

#include "base/arena.h"

/* Where the companions of `program`, which is hutch, may be: beside it, and in ../libexec/hutch. */
string_list companion_folders(struct arena *arena, const char *program);

/* The path of hutch-NAME, or NULL. `package` has the headers without which make leaves it out. */
const char *companion_find(struct arena *arena, const char *name, const char *package,
                           struct error *error);
