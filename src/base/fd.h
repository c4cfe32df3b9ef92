/* Descriptors: who owns them, whole reads and writes, and passing them between processes. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* Closed at the end of its scope, unless it is negative or was taken with fd_take. */
#define scoped_fd __attribute__((cleanup(fd_close), unused)) int

/* Closes *fd if it is open and sets it to -1. Leaves errno alone. */
void fd_close(int *fd);

/* Hands a descriptor on to a new owner. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Closes every descriptor from `first` up, apart from those kept. Negative ones are ignored. */
bool fd_close_others(int first, const int *kept, size_t count);

/* These say why they failed in errno alone; the caller knows what it was doing. */

/* Waits for room if the descriptor does not block. */
bool write_all(int fd, const void *bytes, size_t size);

/* Reads to the end and adds a NUL. More than `limit` bytes is EFBIG. `size` may be NULL. */
char *read_all(struct arena *arena, int fd, size_t limit, size_t *size);

/* A whole regular file. Anything else is EINVAL, and a FIFO does not block. */
char *read_file(struct arena *arena, int dir, const char *path, size_t limit, size_t *size);

/* For /proc and cgroup files: one read, or one write, and no allocation. */
bool read_setting(int dir, const char *path, char *text, size_t size);
bool write_setting(int dir, const char *path, const char *text);

/* The kernel's own limit for one message. */
enum { MAX_PASSED_FDS = 253 };

bool send_with_fds(int socket, const void *bytes, size_t size, const int *fds, size_t count);

/* `*count` is the room in `fds`, and then the number received, each one close-on-exec. */
ssize_t receive_with_fds(int socket, void *bytes, size_t size, int *fds, size_t *count, int flags);
