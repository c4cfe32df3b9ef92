/* The list of changes from the workspace, as it is now, to the draft. Diff and apply share it. */
#pragma once

#include "store/draft/view.h"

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

    bool unseen;   /* it would delete what the draft never saw, or a directory with that in it */
    bool too_deep; /* a directory that is beyond the limits, and so is never applied */

    /* The host's content of this path is now at `moved_to` in the draft, perhaps with edits. */
    struct change *moved_to, *moved_from;

    /* Changes that are tied are applied together or not at all. One of them leads the rest. */
    struct change *tied_to;
    bool wanted, barred; /* in the leader: some are to be applied; some must not be */

    enum change_class class;
    const char *held_at, *held_for; /* the path that must be named, and the reason */
    bool selected;

    /* Git knows no change of type: that is a deletion, and an addition with the second hunks. */
    struct hunks hunks[2];
    size_t insertions, deletions;
    bool oversized;
    bool has_nul; /* and is shown as text all the same */
};

struct changes {
    LIST(struct change) list; /* in path_order */
    string_list skipped;      /* sockets and devices */

    string_list unchanged; /* with a base, but no change in them: the draft can forget them */
    string_list equal;     /* the same on both sides, in a directory that the draft must keep */

    LIST(ino_t)
    aliased; /* host files that appeared under a name that the draft wrote, with its contents */

    mode_t top_mode; /* that a command gave to the workspace itself, with S_IFDIR; or 0 */
    bool closed;     /* some of it can be read or written only after owner_assume */
};

/* Needs up-to-date bases. */
bool changes_find(struct changes *changes, struct view *view, struct error *error);

/* hold.c: tells git's data and the files to hold back from the ordinary changes. */
void changes_hold(struct changes *changes, struct view *view, const struct plan *plan);

/* Holds a change back until its path, or at least the part up to `end`, is named. */
void change_hold(struct view *view, struct change *change, const char *end, const char *reason);

/* git.c: that part of changes_hold which is about git folders. */
void changes_hold_git(struct changes *changes, struct view *view);

/* What is left of `path` in the first git folder on it, or NULL if there is none. */
const char *in_git_folder(const char *path);

/* Whether the host has a folder of git's objects at the change's path. */
bool is_object_folder(struct view *view, const struct change *change);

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

/* moves.c */

/* Pairs the files whose content has moved unchanged. `ignored` ones count as places to move from.
 */
void changes_find_moves(struct changes *changes, struct view *view, bool ignored);

bool may_have_moved(const struct change *change, bool ignored);
bool may_have_arrived(const struct change *change);
void change_pair(struct change *from, struct change *to);

/* select.c */

void change_tie(struct change *one, struct change *other);
struct change *change_leader(struct change *change);

/*
 * Marks the changes at or below `paths`, or all if there are none, less those that are held and
 * not named, and less the ignored ones unless `ignored`. What is tied comes or stays with them.
 * Fails if they cannot be written without the rest.
 */
bool changes_select(struct changes *changes, const string_list *paths, bool ignored,
                    struct error *error);

/* Whether `path` is among `paths` or below one, or there are none. */
bool is_wanted(const string_list *paths, const char *path);

static inline bool change_is_written(const struct change *change)
{
    return change->selected && !change->unseen;
}
