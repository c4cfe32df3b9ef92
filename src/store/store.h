/* The store is hutch's state folder, $XDG_STATE_HOME/hutch. */
#pragma once

#include "plan/plan.h"

/* The first line of a workspace's record. Its path follows, to the end of the file. */
#define STORE_FORMAT "format 1\n"

/* The path of what is kept under `name` for the plan's workspace. It need not exist. */
const char *store_path(const struct plan *plan, struct arena *arena, const char *name);

/* Whether another run is writing to the workspace's downloads through an overlay. */
bool store_is_downloading(const struct plan *plan, struct arena *arena);

/*
 * The deepest folder at or above `path` that exists, if it is the caller's own; or NULL. In another
 * user's home, root would leave folders that the user cannot write to.
 */
const char *store_own_base(struct arena *arena, const char *path);

/* The rest write, and so are not for planning. */

/*
 * Opens the file that says whose the workspace's folder is, after making it if need be. A sandbox
 * holds a shared flock on it, which keeps `hutch prune` away. -1, with errno set, on failure.
 */
int store_open_record(const struct plan *plan, struct arena *arena);

/* Whether the plan mounts anything that is kept for its workspace. */
bool store_is_used(const struct plan *plan);

/* Gives a file to the user that the sandbox writes as. */
bool store_hand_over(const struct plan *plan, int dir, const char *path);

/* written.c. Where the store cannot be written, later runs know only their own folders. */
void store_record_written(const struct plan *plan, struct arena *arena);

/* Makes the kept home, cache and downloads that the plan writes to, and the mount points in them.
 */
bool store_make_folders(const struct plan *plan, struct arena *arena, struct error *error);
