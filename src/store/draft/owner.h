/*
 * A command can leave files that their own owner may not read, and directories that it may not
 * write to. Changing their modes would change the draft. In a user namespace that maps only the
 * caller, modes do not apply to the caller's own files, and nothing else is gained.
 */
#pragma once

#include "base/helper.h"

/* Moves this process into such a namespace for good. */
bool owner_assume(struct error *error);

/*
 * Calls the task's function, whose whole effect must be on disk. If that fails with EACCES, a
 * helper calls it again in such a namespace.
 */
bool owner_do(const struct helper_task *task, struct error *error);
