/* The kinds of mount that act on what is at their destination already. */
#pragma once

#include "sandbox/mounts/root.h"

/* A folder of mode 000 on the read-only root: init's capabilities open it, and nothing else. */
#define STASH ".hutch"

bool apply_cover(struct root *root, const struct mount *mount, struct error *error);

/* Attaches a tree where no command can reach it. The stash must have been prepared. */
bool stash_tree(const struct root *root, int tree);

/*
 * Each hidden file has an empty file of its own as its cover. Its access time shows whether it was
 * read, but only on a writable mount. The stash must have been prepared.
 */
bool root_prepare_covers(const struct root *root);
const char *cover_name(struct arena *arena, const char *dest);
bool mark_cover_unread(int covers, const char *name);
