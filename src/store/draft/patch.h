/* The selected changes as text: a patch for `git apply`, or a line for each. */
#pragma once

#include "base/text.h"
#include "spec/units.h"
#include "store/draft/changes.h"

/* Files beyond these are named in the patch, and their contents left out. */
#define LARGEST_DIFFED (128 * MIB)
#define MOST_DIFFED (256 * MIB) /* a patch can be twice that, and has to fit a captured stream */

enum { SHOWN_OF_DEEP_PATH = 60 };

/* Copies a file, or a link's target, to `name` in `dir`. Says why it failed in errno. */
bool stage_file(struct side *side, const char *path, mode_t mode, int dir, const char *name);

/* Fills a and b in `dir` with the selected changes. A name that ends in ".text" is never binary. */
bool hunks_stage(struct changes *changes, struct view *view, int dir, struct error *error);

/* Hands the output of `git diff --no-index --binary a b`, or `diff -ruN a b`, to the changes. */
bool hunks_parse(struct changes *changes, struct arena *arena, const char *text, size_t size,
                 struct error *error);

/* `git apply` refuses a whole patch for one path in a git folder, or one that is too long. */
static inline bool fits_patch(const struct change *change)
{
    return !in_git_folder(change->path) && strlen(change->path) < PATH_MAX;
}

/* Whether this is a deletion that the patch shows as a rename, at the new name. Takes NULL. */
static inline bool is_renamed(const struct change *change)
{
    const struct change *to = change ? change->moved_to : NULL;
    return to && change->selected && to->selected && !change->after.mode && !to->before.mode &&
           S_ISLNK(change->before.mode) == S_ISLNK(to->after.mode) && fits_patch(change) &&
           fits_patch(to);
}

static inline bool changes_type(const struct change *change)
{
    return is_blob(change->before.mode) && is_blob(change->after.mode) &&
           S_ISLNK(change->before.mode) != S_ISLNK(change->after.mode);
}

struct patch_style {
    bool stat;     /* no hunks */
    bool terminal; /* escape what a file holds, and leave out binary data */
    bool colour;
};

void patch_write(struct buffer *out, const struct changes *changes, struct patch_style style);

/* "added", "modified" or "deleted" */
const char *change_verb(const struct change *change);

/* "file", "symlink", "directory", "fifo" or "special" */
const char *type_name(mode_t mode);

/* "1 file", "2 files" */
const char *count_of(struct arena *arena, size_t count, const char *noun);
