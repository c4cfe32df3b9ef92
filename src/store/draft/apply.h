/* Writing a draft's changes back to the workspace. */
#pragma once

#include "store/draft/undo.h"

/*
 * Writes the selected changes, and keeps what they replace in `undo`. Wherever it stops, every file
 * is whole and it can be run again.
 */
bool changes_apply(const struct changes *changes, struct view *view, struct undo *undo,
                   struct error *error);

/* A file that has both sides' edits. */
struct merge {
    struct change *change, *target; /* the conflict, and where the draft has that file */
    mode_t mode;
    const char *text;
    size_t size;
    bool from_commit; /* a commit stood in for the original */
};
typedef LIST(struct merge) merge_list;

/* Puts the merged file into the draft, as if it had been made from what the host has now. */
bool merge_into_draft(const struct merge *merge, struct view *view, struct error *error);

/* Removes the one file that a killed apply may have left in the workspace. Failures are in errno.
 */
bool clear_scratch(const struct draft *draft);

/* Forgets the paths that no longer differ, so that later runs follow the host there again. */
bool view_settle(struct view *view, struct error *error);
