/* The selected changes as text: a patch for `git apply`, or a line for each. */
#pragma once

#include "base/text.h"
#include "store/draft/changes.h"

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
