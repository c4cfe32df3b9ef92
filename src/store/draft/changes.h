/* The list of changes from the workspace, as it is now, to the draft. Diff and apply share it. */
#pragma once

#include "store/draft/view.h"

/* Apply builds each file under this name, beside its final place. It is never a change. */
#define APPLY_SCRATCH ".hutch-apply"

struct entry {
    mode_t mode; /* as carried; 0 if there is nothing */
    uint64_t size;
    ino_t inode;
    uid_t uid;
    gid_t gid;
    struct timespec modified;
};

enum change_class {
    CHANGE_ORDINARY,
    CHANGE_IGNORED,  /* by the host's rules */
    CHANGE_GIT_DATA, /* objects, refs and the index: what commits are made of */
    CHANGE_HELD,
};

struct hunks {
    const char *index; /* git's "OLD..NEW", or NULL */
    const char *text;  /* from the first "@@" or "GIT binary patch" on */
    size_t size;
    bool binary;
};

struct change {
    const char *path;
    struct entry before, after;
    size_t inner; /* how many of the changes after this one lie in it */
    bool conflict;
    bool implied; /* a directory that just comes or goes with its entries */
    bool secret;  /* it would replace a hidden file, or a directory with one in it */

    enum change_class class;
    const char *held_at, *held_for; /* the path that must be named, and the reason */
    bool selected;

    /* Git knows no change of type: that is a deletion, and an addition with the second hunks. */
    struct hunks hunks[2];
    size_t insertions, deletions;
    bool oversized;
};

struct changes {
    LIST(struct change) list; /* in path_order */
    string_list skipped;      /* sockets and devices */

    string_list unchanged; /* with a base, but no change in them: the draft can forget them */
    string_list equal;     /* the same on both sides, in a directory that the draft must keep */

    LIST(ino_t)
    aliased; /* host files that appeared under a name that the draft wrote, with its contents */

    bool closed; /* some of it can be read or written only after owner_assume */
};

/* Needs up-to-date bases. */
bool changes_find(struct changes *changes, struct view *view, struct error *error);

/* hold.c: tells git's data and the files to hold back from the ordinary changes. */
void changes_hold(struct changes *changes, struct view *view, const struct plan *plan);

/* What is left of `path` in the first git folder on it, or NULL if there is none. */
const char *in_git_folder(const char *path);

/* Whether a person sees it, or counts it, as a change of its own. */
static inline bool change_counts(const struct change *change)
{
    return !change->implied || change->conflict;
}

/* Whether the host's entry has to go before the draft's can come. */
static inline bool change_displaces(const struct change *change)
{
    return change->before.mode && change->after.mode &&
           S_ISDIR(change->before.mode) != S_ISDIR(change->after.mode);
}

/*
 * select.c: marks the changes at or below `paths`, or all if there are none, less those that are
 * held and not named, and less the ignored ones unless `ignored`. Fails if the rest cannot be
 * written without them.
 */
bool changes_select(struct changes *changes, const string_list *paths, bool ignored,
                    struct error *error);

/* Whether `path` is among `paths` or below one, or there are none. */
bool is_wanted(const string_list *paths, const char *path);

/* apply.c: writes the selected changes. Wherever it stops, it can be run again. */
bool changes_apply(const struct changes *changes, struct view *view, struct error *error);

/* Forgets the paths that no longer differ, so that later runs follow the host there again. */
bool view_settle(struct view *view, struct error *error);
