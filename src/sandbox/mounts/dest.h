/* Finding and making places in the new root, without being led out of it. */
#pragma once

#include "sandbox/mounts/root.h"

/* These say why they failed in errno alone. */

/* An O_PATH descriptor of what is there. If `link_itself`, the last name may be a link. */
int dest_open(const struct root *root, const char *path, bool link_itself);

/* Whether the mount's destination may be created: never in a folder of the host's. */
bool dest_is_ours(const struct root *root, const struct mount *mount);

/* The folder that is to hold the destination, made if need be. */
int dest_open_parent(const struct root *root, const struct mount *mount);

/* Like dest_open, but first creates an empty folder or file if there is nothing, and it may. */
int dest_make(const struct root *root, const struct mount *mount, mode_t mode);

/*
 * The short way. Descriptors guard against links that someone else has planted, at a dozen system
 * calls for each mount. On a tmpfs that init has only just made there are none, so the name is
 * enough. Creates the destination as a folder, an empty file or a link to `source`, and gives its
 * path from the root. NULL if it is there already, or this way is not safe: then take the long one.
 */
const char *dest_make_by_name(const struct root *root, const struct mount *mount, mode_t mode);

/* After a failure: whether the mount is optional, and errno says that its path is not there. */
bool dest_is_excused(const struct mount *mount);
