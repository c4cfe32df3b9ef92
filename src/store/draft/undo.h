/*
 * Apply keeps what it overwrites or deletes, as a draft that leads back: its files are the old
 * ones, and its bases describe what apply wrote. To undo an apply is to apply that draft, with the
 * same checks, and what the undoing replaces is in turn kept as an ordinary draft.
 */
#pragma once

#include "store/draft/changes.h"

/* The size is for the records before the newest, and again for what one apply has to copy. */
enum { UNDO_DAYS = 7, MOST_UNDO_RECORDS = 50 };
#define MOST_UNDO_BYTES (1 * GIB)

struct undo {
    struct draft draft;
    struct view view;
    uint64_t copied;
    string_list too_large; /* the files that were not kept */
    bool is_needed;        /* the workspace has been changed */
};

#define scoped_undo __attribute__((cleanup(undo_close))) struct undo

/* Describes the changes that are about to be written, so that a killed apply can be undone too. */
bool undo_begin(struct undo *undo, const struct changes *changes, struct view *applied,
                const struct plan *plan, struct error *error);

/*
 * Keeps the host's entry, which is not a directory. With `may_move` it may be gone from the host
 * afterwards. Says why it failed in errno.
 */
bool undo_keep(struct undo *undo, const struct change *change, bool may_move);

/* For an entry that was kept and then not replaced after all. */
void undo_forget(struct undo *undo, const struct change *change);

/* After the writing, however far it got. A record that is not needed is dropped. */
void undo_end(struct undo *undo, const struct plan *plan);
void undo_close(struct undo *undo);

/* The workspace's records, the newest first. */
string_list undo_names(const struct plan *plan, struct arena *arena);

/* The records in a workspace's "undo" folder that are beyond the limits. */
string_list undo_expired(struct arena *arena, const char *folder);
