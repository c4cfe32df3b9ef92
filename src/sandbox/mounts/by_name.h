/*
 * The short way to make a mount. Descriptors guard against links that someone else has planted, at
 * a dozen system calls for each mount. On a tmpfs that init has only just made there are none, so
 * the name is enough.
 */
#pragma once

#include "sandbox/mounts/root.h"

/*
 * Creates the destination as a folder, an empty file or a link to `source`, and gives its path from
 * the root. NULL if it is there already, or the short way is not safe: then take the long one.
 */
const char *create_by_name(const struct root *root, const struct mount *mount, mode_t mode);
