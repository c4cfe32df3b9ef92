/* The kernel's descriptor-based mount calls. Each says why it failed in errno alone. */
#pragma once

#include "plan/plan.h"

/* `flags` are a plan's mount flags throughout. */

/* A new, unattached file system. `options` are separated by commas. */
int tree_create(const char *type, const char *options, unsigned flags);

/* An unattached copy of the mounts at and below `path` in `dir`; "" is `dir` itself. */
int tree_clone(int dir, const char *path, unsigned flags);

/* These two attach at once, at a path from the current directory. They follow links in it. */
int tree_create_at(const char *type, const char *options, unsigned flags, const char *path);
bool tree_bind_at(const char *source, const char *path, unsigned flags);

bool tree_attach(int tree, int dir, const char *path);

/* Makes one mount read-only, or writable again, and none below it. */
bool tree_seal(int tree);
bool tree_unseal(int tree);

/* While a mount is unbindable, copies of the trees above it leave it out. */
bool tree_set_bindable(int tree, bool bindable);
