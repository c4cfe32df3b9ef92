/*
 * The two ends of a text diff. The changed files are laid out as a/N and b/N, where N comes from
 * the change's index, so that one process compares them all and never sees a name that a command
 * chose.
 */
#pragma once

#include "spec/units.h"
#include "store/draft/changes.h"

/* Files beyond these are named in the patch, and their contents left out. */
#define LARGEST_DIFFED (128 * MIB)
#define MOST_DIFFED (1 * GIB)

/* Makes a and b in `dir`, for the selected changes. */
bool hunks_stage(struct changes *changes, struct view *view, int dir, struct error *error);

/* Hands the output of `git diff --no-index --binary a b`, or `diff -ruN a b`, to the changes. */
bool hunks_parse(struct changes *changes, struct arena *arena, const char *text, size_t size,
                 struct error *error);

/* Whether a patch can hold such an entry. */
static inline bool is_blob(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

static inline bool changes_type(const struct change *change)
{
    return is_blob(change->before.mode) && is_blob(change->after.mode) &&
           S_ISLNK(change->before.mode) != S_ISLNK(change->after.mode);
}
