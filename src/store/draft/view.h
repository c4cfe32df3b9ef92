/*
 * A view is an open draft: its files, the host's, and the records that relate them.
 *
 * Each path that a command has changed in the draft has a base: a record of what the host had there
 * at the time. Where the draft covers a directory, everything that the host had in it has a base
 * too, so a missing base always means that it had nothing. Overlay and copy differ only in how they
 * find the changed paths; all else works from the bases.
 */
#pragma once

#include "spec/units.h"
#include "store/draft/content.h"
#include "store/draft/draft.h"
#include "store/draft/records.h"

struct view {
    struct draft *draft;
    struct arena *arena;
    struct side host, files;
    record_list bases;
    record_list hidden; /* what any run has hidden or left out */
    uint64_t spent;     /* on reading and copying that a base can do without */
    bool unsaved;       /* the bases differ from their file */
};

#define scoped_view __attribute__((cleanup(view_close))) struct view

/* Needs view_close whether or not it succeeds. */
bool view_open(struct view *view, struct draft *draft, struct arena *arena, struct error *error);
void view_close(struct view *view);

/* Writes the bases if they have changed. */
bool view_save(struct view *view, struct error *error);

/* For an overlay that is not mounted: gives a whiteout to each RECORD_APPLIED that needs one. */
bool view_add_whiteouts(struct view *view, struct error *error);

/* Both sides of a path. What cannot be carried over counts as nothing in the draft. */
struct pair {
    struct stat host, draft;
    bool skipped; /* the draft has a socket or a device there */
};

bool view_look(struct view *view, const char *path, struct pair *pair, struct error *error);
bool view_list(const struct view *view, const struct side *side, const char *dir,
               string_list *names, struct error *error);

/*
 * Overlayfs gives the first to a directory that hides the host's, and the second to what it has
 * copied up. Without that, a directory that the host lacks would list its whiteouts.
 */
#define OPAQUE_MARK "user.overlay.opaque"
#define ORIGIN_MARK "user.overlay.origin"

/* Overlayfs marks a deletion with the character device 0:0. */
bool is_whiteout(const struct stat *status);

/* Reading more would hold up the end of a run. */
#define LARGEST_DIGESTED (64 * MIB)
#define LARGEST_MERGED (4 * MIB)

/* Whether one scan may still spend time on this file, for what a base can do without. */
bool view_can_spend(struct view *view, const struct stat *host);

/* Keeps a copy of the host's file for a later merge, under this name in the draft's folder. */
void view_keep_original(struct view *view, const struct record *base, const struct stat *host);
const char *original_name(struct arena *arena, const struct record *base);

/* Gives a base the digest of one side's entry, and the flag that says so. */
bool view_digest(struct side *side, struct record *base);

/* git.c: the same whenever the same is staged, though `git status` rewrites the file. */
bool git_index_digest(struct side *side, const char *path, uint64_t *digest);

/* A base for the host's entry as it is now. With `digest`, a touch will not count as a change. */
struct record view_base(struct view *view, const char *path, const struct stat *host, bool digest);

/*
 * A command can leave files that their own owner may not read, and changing their modes would
 * change the draft. This moves the process for good into a user namespace that maps only the
 * caller. There modes do not apply to the caller's own files, and nothing else is gained.
 */
bool owner_assume(struct error *error);

/* The plan's hidden files that lie in the workspace, relative to it. */
string_list hidden_paths(const struct plan *plan, struct arena *arena);

/* scan.c: brings the bases up to date, in memory. */
bool view_scan(struct view *view, struct error *error);

/* copy.c: makes every path that has no base a copy of the host's. Needs up-to-date bases. */
bool view_refresh(struct view *view, const struct plan *plan, struct error *error);

/* clone.c: makes `to`, which is open for a run, the same draft. Needs up-to-date bases. */
bool view_clone(struct view *from, struct draft *to, const struct plan *plan, struct error *error);

/* Clears the line on which view_refresh shows its progress. */
void view_erase_progress(const struct plan *plan);
