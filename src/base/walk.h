/* Following a path name by name, as the kernel does, to learn what lies on the way. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* Every path here is clean and absolute, and has no link above its last name. */
struct walk {
    const char *path;    /* where it leads; the names that were not found are taken as written */
    mode_t type;         /* the S_IFMT bits of what is there, or 0 if the walk stopped short */
    int error;           /* why it stopped short, as an errno value */
    const char *reached; /* the last file or folder that it did find */
    const char *rest;    /* the names after `reached`, or "" */
    string_list links;   /* each link that it followed, in order */
    string_list left;    /* each folder that it left by ".." */
};

/* A relative `path` starts at `base`, which is a folder and has no link in it. Sets errno too. */
struct walk walk_path(struct arena *arena, const char *base, const char *path);

/*
 * The same for an absolute path in another root, which it cannot leave even if links change
 * meanwhile. A link at the very end is followed only if `follow_last` says so.
 */
struct walk walk_in_root(struct arena *arena, int root, const char *path, bool follow_last);
