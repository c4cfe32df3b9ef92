/* Places that hold credentials: never a workspace, never suggested, never shown with a toolchain.
 */
#pragma once

#include "base/arena.h"

/* Whether `path` is such a place or lies in one. Both paths are clean and absolute. */
bool is_credential(struct arena *arena, const char *home, const char *path);
