/* The helper's work: searching one folder for hard links, and replacing them. */
#pragma once

#include "base/stamp.h"
#include "plan/plan.h"

struct linked_file {
    const char *path;
    uint64_t size;
    const nlink_t *unseen_names; /* how many names it has beyond those that the search saw */
};

/* A file or folder that an install, a clone or `cp -l` would change. */
struct witness {
    const char *path;
    struct stamp stamp;
};

struct scan {
    LIST(struct linked_file) linked; /* the files that have a name elsewhere */
    LIST(struct witness) witnesses;  /* the folder itself is the first */
};

bool scan_folder(struct scan *scan, const struct plan *plan, const char *folder,
                 struct arena *arena, struct error *error);

/*
 * Puts a copy with the same content, mode and times in the file's place, in one step. A file that
 * changes meanwhile is left as it is, for the next search to find.
 */
bool replace_with_copy(struct arena *arena, const char *path);
