/* What a draft remembers about paths, as sorted lists and the files that hold them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"

/* These values are stored. */
enum record_flag {
    /* In the bases. */
    RECORD_COVERS = 1 << 0,   /* the draft hides whatever the host has below this path */
    RECORD_UNLISTED = 1 << 1, /* a new directory; what is in it has no records */
    RECORD_STALE = 1 << 2,    /* the host changed it while the run was still going on */
    RECORD_DIGEST = 1 << 3,   /* `content` is the digest of the host's file */
    RECORD_VACATED = 1 << 4,  /* apply may have removed the host's entry to make room */

    /* In the manifest, and among the hidden paths. */
    RECORD_STAND_IN = 1 << 5,   /* the copy has an empty entry in place of a hidden one */
    RECORD_UNREADABLE = 1 << 6, /* left out of the copy */

    /* In the bases again. */
    RECORD_SEEN = 1 << 7,    /* it is stale, but the host had this file before the run too */
    RECORD_AWAITED = 1 << 8, /* counts only if an apply has got as far as keeping the old file */
    RECORD_INDEX = 1 << 9,   /* `content` is the digest of what the host's git index stages */

    /*
     * Applied while the overlay was mounted. That has not learned of the host's new entry, and
     * leaves no whiteout for it. So it is deleted if it is missing in the draft.
     */
    RECORD_APPLIED = 1 << 10,
};

struct record {
    const char *path;
    unsigned flags;
    mode_t mode;      /* on the host; 0 if it had nothing there */
    uint64_t stamp;   /* on the host; 0 for a directory */
    uint64_t content; /* in the manifest, the copy's stamp; if stale, the run's start */
};

/* In path_order, with no path twice. */
typedef LIST(struct record) record_list;

/* About ten million paths. */
enum { MAX_RECORDS_SIZE = 1 << 30 };

/* Refuses paths that are out of order or lead upwards. The records point into `text`. */
bool records_parse(record_list *records, struct arena *arena, const char *text, size_t size);

/* A missing file is an empty list. */
bool records_load(record_list *records, struct arena *arena, int dir, const char *name,
                  struct error *error);

/* Replaces the file in one step. */
bool records_save(const record_list *records, int dir, const char *name, struct error *error);

struct record *records_find(const record_list *records, const char *path);

/* Whether the path or a directory above it has a record. */
bool records_enclose(const record_list *records, const char *path);

/* Adds the names of the records that lie directly in `dir`. */
void records_list(const record_list *records, struct arena *arena, const char *dir,
                  string_list *names);

/* Adds the paths that are missing, in any order, and says whether there were any. */
bool records_add(record_list *records, struct arena *arena, const string_list *paths,
                 unsigned flags);

bool records_equal(const record_list *left, const record_list *right);
