/* Git's index, versions 2 to 4, split or sparse, as gitformat-index(5) describes it. */
#pragma once

#include "base/sha.h"
#include "base/stamp.h"

enum { MAX_INDEX_SIZE = 1 << 30 };

enum entry_kind {
    ENTRY_FILE,    /* or a symbolic link */
    ENTRY_GITLINK, /* a nested repository */
    ENTRY_FOLDER,  /* stands for all that is in it, in a sparse index */
};

struct index_entry {
    const char *path; /* from the top of the work tree; it cannot lead out of it */
    enum entry_kind kind;
    uint32_t inode, device;
    int64_t changed; /* the file's ctime when git last looked at it */
    unsigned char hash[SHA256_SIZE];
};
typedef LIST(struct index_entry) entry_list;

struct index {
    /* What to read. */
    size_t hash_size;
    bool (*wanted)(const struct index_entry *entry, const void *context); /* NULL: every entry */
    const void *context;
    const char *name; /* of its file, if that is not "index" */

    entry_list entries; /* sorted by path */
    struct stamp stamp;
    bool split; /* most entries are in a second file, which the stamp does not cover */
};

/*
 * Reads the index in a git folder; a missing one is empty. Bytes that git could take in more than
 * one way are refused with EBADMSG, as are those that it could not take at all.
 */
bool index_read(struct index *index, struct arena *arena, const char *dir);

/* The same, from memory. `dir` is where the second file of a split index is. */
bool index_parse(struct index *index, struct arena *arena, const char *bytes, size_t size,
                 const char *dir);

/* The first of the sorted entries whose path starts with `prefix`, or NULL. */
const struct index_entry *index_find(const entry_list *entries, const char *prefix);

const struct index_entry *index_entry_at(const entry_list *entries, const char *path);

/* Git's name for this content. SHA-1 will do: nobody can match content that they have not seen. */
void blob_hash(const char *bytes, size_t size, size_t hash_size, unsigned char *hash);
