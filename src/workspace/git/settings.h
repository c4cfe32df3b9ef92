/* Reads the host's git configuration as git would, and keeps the command from changing it. */
#pragma once

#include "workspace/git/git.h"

bool load_repository_settings(struct git *git, struct repository *repository);
bool load_user_settings(struct git *git);

/* A configured path as git expands it. */
const char *configured_path(const struct survey *survey, const char *value);
