/* Removing images, and what none of them needs. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

/* Starts as `{arena, store, state_dir, is_dry_run}`. */
struct collection {
    struct arena *arena;
    const char *store;
    const char *state_dir; /* has the drafts, which keep the image that they lie over */
    bool is_dry_run;       /* removals are only counted */
    bool was_busy;         /* a pull or a build is under way, so nothing was removed */
    size_t images, layers, removed_layers;
    uint64_t bytes, removed_bytes; /* `bytes` is the whole store, as it was found */
};

/* Takes an image's name away, unless the image is in use. Its files stay until they are collected.
 */
bool image_remove(const struct collection *collection, const char *name, struct error *error);

/* Removes the trees that have no name and no user, and the layers of no tree. */
bool image_collect(struct collection *collection, struct error *error);
