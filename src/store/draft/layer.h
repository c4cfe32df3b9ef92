/*
 * A draft's files beside the host's.
 *
 * A path is "taken" once a command has changed it in the draft. Each taken path has a base: a
 * record of what the host had there at the time. Where the draft covers a directory, everything
 * that the host had in it has a base too, so a missing base always means that it had nothing.
 * Overlay and copy differ only in how they find what was taken; all else works from the bases.
 */
#pragma once

#include "store/draft/records.h"
#include "store/draft/store.h"
#include "store/draft/tree.h"

struct layer {
    struct store *store;
    struct arena *arena;
    struct tree host, files;
    record_list bases;
    record_list hidden; /* what any run has hidden or left out */
    bool unsaved;       /* the bases differ from their file */
};

#define scoped_layer __attribute__((cleanup(layer_close))) struct layer

/* Needs layer_close whether or not it succeeds. */
bool layer_open(struct layer *layer, struct store *store, struct arena *arena, struct error *error);
void layer_close(struct layer *layer);

/* Writes the bases if they have changed. */
bool layer_save(struct layer *layer, struct error *error);

/* Both sides of a path. What cannot be carried over counts as nothing in the draft. */
struct sides {
    struct stat host, ours;
    bool skipped; /* the draft has a socket or a device there */
};

bool layer_look(struct layer *layer, const char *path, struct sides *sides, struct error *error);
bool layer_list(const struct layer *layer, const struct tree *tree, const char *dir,
                string_list *names, struct error *error);

/* Overlayfs marks a deletion with the character device 0:0. */
bool is_whiteout(const struct stat *status);

/* A base for the host's entry as it is now. With `digest`, a touch will not count as a change. */
struct record layer_base(struct layer *layer, const char *path, const struct stat *host,
                         bool digest);

/* The plan's hidden files that lie in the workspace, relative to it. */
string_list hidden_paths(const struct plan *plan, struct arena *arena);

/* scan.c: brings the bases up to date, in memory. */
bool layer_scan(struct layer *layer, struct error *error);

/* copy.c: makes every path that is not taken a copy of the host's. Needs up-to-date bases. */
bool layer_refresh(struct layer *layer, const struct plan *plan, struct error *error);

/* Clears the line on which layer_refresh shows its progress. */
void layer_erase_progress(const struct plan *plan);
