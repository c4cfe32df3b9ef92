/* Where the caller's own files are. None of these need exist. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

enum passwd_field { PASSWD_UID = 2, PASSWD_GID = 3, PASSWD_HOME = 5 };

/* From a user's line in /etc/passwd, or "". */
const char *passwd_field(struct arena *arena, uid_t uid, enum passwd_field wanted);

/* $HOME, or else the home in the user database, or else "/nonexistent". */
const char *place_home(struct arena *arena, char *const *env);

/* $XDG_CONFIG_HOME/hutch */
const char *place_config(struct arena *arena, char *const *env);

/* $XDG_STATE_HOME/hutch */
const char *place_state(struct arena *arena, char *const *env);

/* $HUTCH_IMAGE_STORE, or else STATE/images. */
const char *place_images(struct arena *arena, char *const *env);

/* What is kept for one workspace: STATE/workspaces/NAME-HASH. */
const char *place_workspace_state(struct arena *arena, const char *state, const char *workspace);

/* Replaces a leading "~" or "~/" with the home. */
const char *expand_tilde(struct arena *arena, char *const *env, const char *path);

/* The number in /dev/fd/N and its kin, or -1. */
int named_descriptor(const char *path);
