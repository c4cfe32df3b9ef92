/*
 * A command can leave files that their own owner may not read, and directories that it may not
 * write to. Changing their modes would change the draft. In a user namespace that maps only the
 * caller, modes do not apply to the caller's own files, and nothing else is gained.
 */
#pragma once

#include "base/error.h"

/* Moves this process into such a namespace for good. */
bool owner_assume(struct error *error);

/*
 * Does a job whose whole effect is on disk. If it fails with EACCES, a child process does it again
 * as the owner.
 */
bool owner_do(bool (*job)(void *context, struct error *error), void *context, struct error *error);
