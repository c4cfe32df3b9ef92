#include "base/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .changed = nanoseconds_of(status->st_ctim),
    };
}

bool errno_describes_path(int code)
{
    return code == ENOENT || code == ENOTDIR || code == EISDIR || code == EACCES || code == ELOOP ||
           code == EINVAL || code == EFBIG;
}

struct stamp stamp_at(int dir, const char *path)
{
    struct stat status;
    if (fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct stamp){0};
    return stamp_of(&status);
}

bool may_exist(const char *path)
{
    return stamp_at(AT_FDCWD, path).inode || !errno_describes_path(errno);
}

int64_t file_time_ago(int64_t duration)
{
    struct timespec now, tick;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    return nanoseconds_of(now) - duration - nanoseconds_of(tick);
}

bool stamp_is_settled(struct stamp stamp)
{
    /* Files are stamped by the coarse clock, which some file systems round to two seconds. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    int64_t grain = stamp.changed % SECOND ? 10 * MILLISECOND : 2 * SECOND;
    return stamp.changed && stamp.changed + grain < nanoseconds_of(now);
}

char *read_stamped(struct arena *arena, const char *path, size_t limit, struct stamp *stamp)
{
    scoped_fd fd = open_direct(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > limit) {
        errno = S_ISREG(status.st_mode) ? EFBIG : S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return NULL;
    }

    size_t size = (size_t)status.st_size;
    char *bytes = arena_alloc(arena, size + 1);
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, bytes + done, size - done));
        if (got == 0)
            errno = EIO; /* it shrank meanwhile */
        if (got <= 0)
            return NULL;
        done += (size_t)got;
    }
    if (stamp)
        *stamp = stamp_of(&status);
    return bytes;
}

uint64_t file_identity(const char *path)
{
    struct statx file;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &file) < 0)
        return 0;
    return file.stx_ino ^ (uint64_t)file.stx_btime.tv_nsec << 32;
}
