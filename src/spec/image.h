/* An image is another root file system, with what it says about running in it. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/arena.h"

/* A folder that is used as it is has only a name and a root. */
struct image {
    const char *name;
    const char *root;    /* on the host, without links */
    const char *id;      /* of its tree in the store */
    string_list layers;  /* their ids, from the bottom up */
    string_list env;     /* NAME=VALUE */
    string_list command; /* the entry point, with its usual arguments */
    const char *workdir; /* clean and absolute, or NULL */
    uint64_t bytes;      /* of its layers, on disk */
    uint64_t tree_bytes; /* of the folders that it needs besides */
    time_t created;
    int lock; /* while this is open, the image cannot be removed; or -1 */
};

/* Whether the value of --image names a folder. No name in the store starts like this. */
static inline bool image_is_folder(const char *name)
{
    return *name == '/' || *name == '.' || *name == '~';
}
