/* The kinds of mount that act on what is at their destination already. */
#pragma once

#include "sandbox/mounts/root.h"

/* A folder of mode 000 on the read-only root: init's capabilities open it, and nothing else. */
#define STASH ".hutch"

bool apply_cover(const struct root *root, const struct mount *mount, struct error *error);

/* Attaches a tree where no command can reach it. The stash must have been prepared. */
bool stash_tree(const struct root *root, int tree);
