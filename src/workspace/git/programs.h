/* The programs that the host's git starts: hooks, and those that its configuration names. */
#pragma once

#include "workspace/git/git.h"

void guard_programs(struct git *git, const struct repository *repository);
