/* Telling whether a file has changed, and reading one that a sandbox may have tampered with. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"

/* Nobody can set a file's ctime, so no change escapes its stamp. The zero value is no file. */
struct stamp {
    uint64_t inode, size;
    int64_t changed;
};

struct stamp stamp_of(const struct stat *status);

/* Whether an errno value says something about the path, and not that the system failed to look. */
bool errno_describes_path(int code);

/* False only if it is certain that nothing can be found there. Does not follow a link. */
bool may_exist(const char *path);

/* Does not follow a link. If there is no file, errno says why. */
struct stamp stamp_at(int dir, const char *path);

static inline bool stamp_same(struct stamp left, struct stamp right)
{
    return left.inode == right.inode && left.size == right.size && left.changed == right.changed;
}

static inline int64_t nanoseconds_of(struct timespec time)
{
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The earliest time that a file can have been given since that long ago. */
int64_t file_time_ago(int64_t duration);

/* Differs for another file, even one that was given the same inode. 0 if nothing is there. */
uint64_t file_identity(const char *path);

/* Whether the clock has moved on, so that a change from now on would give another stamp. */
bool stamp_is_settled(struct stamp stamp);

/*
 * A whole regular file with no link in its path, and a NUL after it; or NULL with errno set.
 * `stamp`, which holds the size, may be NULL.
 */
char *read_stamped(struct arena *arena, const char *path, size_t limit, struct stamp *stamp);
