/* Overlays of host folders. */
#pragma once

#include "sandbox/mounts/root.h"

/*
 * An unattached overlay on `source` and `layers`, or -1 with errno set. With `work`, writes go to
 * `upper`. Without it `upper`, if there is one, is the top read-only layer, and any writes go to a
 * tmpfs of `size` that ends with the sandbox.
 */
int overlay_create(struct root *root, const struct mount *mount);

/* The plan's image, under the prepared root, which hides any link on the way to a mount point. */
int overlay_create_root(struct root *root, const char *prepared);
