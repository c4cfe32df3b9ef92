/* Where the caller's own files are. None of these need exist. */
#pragma once

#include "base/arena.h"

/* $HOME, or else the home in the user database, or else "/nonexistent". */
const char *place_home(struct arena *arena);

/* $XDG_CONFIG_HOME/hutch */
const char *place_config(struct arena *arena);

/* $XDG_STATE_HOME/hutch */
const char *place_state(struct arena *arena);

/* What is kept for one workspace: STATE/workspaces/NAME-HASH. */
const char *place_workspace_state(struct arena *arena, const char *state, const char *workspace);

/* Replaces a leading "~" or "~/" with the home. */
const char *expand_tilde(struct arena *arena, const char *path);
