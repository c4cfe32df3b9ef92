/* A layer on disk: what hutch-unpack writes, and how it is laid over those below it. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"

/* The layer's entries. A whiteout is a file named .wh.NAME, or else as an overlay leaves it. */
#define LAYER_FILES "files"

/* Hard links to files of lower layers: for each its path and its target, both ended by a NUL. */
#define LAYER_LINKS "links"

enum { MAX_LAYER_DEPTH = 200, MAX_LAYER_LINKS_SIZE = 64 << 20 };

/* The exit code of hutch-unpack for a layer that is larger than it may be. */
enum { UNPACK_OVER_BOUND = 2 };

/*
 * One uid owns everything and has no capabilities, so it must be able to read each file and change
 * each folder. Nobody else may write to a store that is shared, or gain that uid through it.
 */
static inline mode_t layer_mode(mode_t mode)
{
    mode_t own = S_ISDIR(mode) ? S_IRWXU : mode & S_IRUSR ? 0 : S_IRUSR | S_IWUSR;
    return (mode & (S_ISVTX | 0755)) | own;
}

struct layer_size {
    uint64_t bytes, folder_bytes; /* on disk; the first includes the second */
};

/* Applies the layer in the folder `layer` to `root`. No other process may be changing either. */
bool layer_apply(const char *layer, int root, struct layer_size *size, struct error *error);
