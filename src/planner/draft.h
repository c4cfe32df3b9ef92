/* Changes a plan's mounts so that every write to the workspace lands in a draft. */
#pragma once

#include "store/draft/store.h"

/* Finds the workspace's own mount, and keeps the other mounts from going around it. */
bool mounts_confine(struct plan *plan, struct arena *arena, size_t *workspace, struct error *error);

/* Points the workspace's mount at the draft. */
void mounts_point_at(struct mount *workspace, const struct store *store, struct arena *arena);
