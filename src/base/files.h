/* Opening, making and removing files without being led astray by a symbolic link. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* These say why they failed in errno alone. Every descriptor is close-on-exec. */

/* Like openat, but a symbolic link anywhere in `path` is ELOOP. With O_PATH | O_NOFOLLOW the last
 * name may be one. */
int open_direct(int dir, const char *path, int flags, mode_t mode);

/* Like open_direct, and `path` cannot leave `dir` by ".." or by being absolute. */
int open_beneath(int dir, const char *path, int flags, mode_t mode);

/* `mkdir -p`, for paths that no sandbox can write to. */
bool make_directories(int dir, const char *path, mode_t mode);

/* Where a symbolic link points, or NULL. */
const char *read_link(struct arena *arena, int dir, const char *path);

/* The path with every link resolved, or NULL. */
const char *real_path(struct arena *arena, const char *path);

/* Appends the names in a folder, in no order. It follows links; folder.h has the finer tool. */
bool list_directory(struct arena *arena, int dir, const char *path, string_list *names);
