/* Writing a draft's changes back to the workspace. */
#pragma once

#include "store/draft/changes.h"

/*
 * select.c: marks the changes at or below `paths`, or all if there are none, less those that are
 * held and not named, and less the ignored ones unless `ignored`. Fails if the rest cannot be
 * written without them.
 */
bool changes_select(struct changes *changes, const string_list *paths, bool ignored,
                    struct error *error);

/* Whether `path` is among `paths` or below one, or there are none. */
bool is_wanted(const string_list *paths, const char *path);

/* Writes the selected changes. Wherever it stops, every file is whole and it can be run again. */
bool changes_apply(const struct changes *changes, struct view *view, struct error *error);

/* Forgets the paths that no longer differ, so that later runs follow the host there again. */
bool view_settle(struct view *view, struct error *error);
