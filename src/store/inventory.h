/* What the store holds, and removing parts of it, for `hutch prune`. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/arena.h"
#include "store/image/collect.h"

/* A folder that is kept for a workspace. */
struct item {
    const char *name; /* "cache", "home" or "drafts/fix" */
    uint64_t bytes;   /* on disk */
    time_t last_used;
    bool is_cache;   /* a build or a download can make it again */
    bool is_empty;   /* it certainly has nothing but folders in it */
    bool is_expired; /* an undo record that is beyond the limits */
    bool is_removed;
};

/* All that is kept for one workspace. */
struct holding {
    const char *folder;
    const char *id;        /* a short form of the folder's name */
    const char *workspace; /* NULL if it was never recorded, or in a format that is too new */
    bool is_gone;          /* the workspace no longer exists */
    bool is_in_use;        /* a sandbox or a draft command stood in the way of a removal */
    LIST(struct item) items;
};

/* Starts as `{arena, state_dir, is_dry_run, .lock = -1}`. */
struct inventory {
    struct arena *arena;
    const char *state_dir;
    bool is_dry_run; /* removals are only counted */
    int lock;
    LIST(struct holding) holdings;
    struct collection images;
    uint64_t bytes, removed_bytes; /* `bytes` is the whole store, as it was found */
};

/* The workspaces that no longer exist and have drafts. Their items are those drafts, unmeasured. */
void inventory_find_stranded(struct inventory *inventory);

/* Waits for any other `hutch prune` to end. */
bool inventory_take(struct inventory *inventory, struct error *error);

/* An item that is in use stays, and that is no failure. */
bool inventory_remove(struct inventory *inventory, struct holding *holding, struct item *item,
                      struct error *error);

/* Removes hutch's records of a workspace, once every item has been removed. */
bool inventory_forget(struct inventory *inventory, struct holding *holding, struct error *error);

/* Removes what killed runs have left of the drafts of --discard. */
bool inventory_sweep(struct inventory *inventory, struct error *error);

/* Removing only moves things to a trash folder. This frees their space. */
bool inventory_finish(struct inventory *inventory, struct error *error);
