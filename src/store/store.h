/* The store is hutch's state folder, $XDG_STATE_HOME/hutch. These queries about it only read. */
#pragma once

#include "plan/plan.h"

/* The path of what is kept under `name` for the plan's workspace. It need not exist. */
const char *store_path(const struct plan *plan, struct arena *arena, const char *name);

/* Whether this is the mount of a home that --home keep keeps. */
bool store_is_home(const struct plan *plan, const struct mount *mount);

/* Whether another run is writing to the workspace's downloads through an overlay. */
bool store_is_downloading(const struct plan *plan, struct arena *arena);
