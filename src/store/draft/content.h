/* Reading, comparing and copying what a file or a link holds. Failures are in errno alone. */
#pragma once

#include <stdint.h>

#include "store/draft/side.h"

/* The type and the permissions that a draft carries: never setuid or setgid. 0 for nothing. */
mode_t carried_mode(const struct stat *status);

/* Files, links, directories and FIFOs, but no devices or sockets. */
bool is_carried(mode_t mode);

/* Differs after any change to a file, since nobody can set a ctime. */
uint64_t file_stamp(const struct stat *status);

/* Whether such an entry holds bytes, as a file or a link does. */
static inline bool is_blob(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode);
}

/* Reads a file, or a link's target. EINVAL if the entry is no longer of that type. */
int content_open(struct side *side, const char *path, mode_t mode);

/* Tells an edit from a touch. It is no defence against a collision that someone wants. */
bool content_digest(struct side *side, const char *path, mode_t mode, uint64_t *digest);

/* Adds bytes to a digest, which starts as 1. */
uint64_t digest_of(uint64_t digest, const char *bytes, size_t size);

/* For two entries of the same `mode` and size. */
bool content_equal(struct side *left, struct side *right, const char *path, mode_t mode,
                   bool *equal);

/* Shares the blocks where the file system can, and keeps holes. */
bool content_copy(int from, int to);

/* How a new entry looks. */
struct attributes {
    mode_t mode;
    uid_t uid; /* these two are set if that is permitted; -1 leaves one alone */
    gid_t gid;
    const struct timespec *modified; /* NULL for now */
    bool sync;
};

/* For a faithful copy. Only root can give it the same owner. */
struct attributes attributes_like(const struct stat *status);

/* Makes `name` in `at`, where nothing may be yet: an empty directory, or a copy of `path`. */
bool content_make(struct side *side, const char *path, int at, const char *name,
                  const struct attributes *attributes);
