#include "store/draft/content.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

/* From <linux/fs.h>, which clashes with some versions of glibc's headers. */
#ifndef FICLONE
#define FICLONE _IOW(0x94, 9, int)
#endif

enum { CHUNK = 64 * 1024 };

mode_t carried_mode(const struct stat *status)
{
    return status->st_mode & (S_IFMT | ACCESSPERMS | (S_ISDIR(status->st_mode) ? S_ISVTX : 0));
}

bool is_carried(mode_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) || S_ISDIR(mode) || S_ISFIFO(mode);
}

/* Digests are stored, so this is part of the format. Each step can be undone: no word is lost. */
static uint64_t mix(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    digest = (digest ^ digest >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return digest ^ digest >> 29;
}

uint64_t digest_of(uint64_t digest, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        digest = mix(digest, word);
    }
    return mix(digest, size);
}

uint64_t file_stamp(const struct stat *status)
{
    const uint64_t words[] = {status->st_ino,          status->st_size,
                              status->st_mode,         status->st_mtim.tv_sec,
                              status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                              status->st_ctim.tv_nsec};
    return digest_of(1, (const char *)words, sizeof words);
}

/* A link reads as a file that holds its target, which is how git stores one. */
static int open_link(int parent, const char *name)
{
    scoped_arena arena = {0};
    const char *target = read_link(&arena, parent, name);
    scoped_fd fd = target ? memfd_create("link", MFD_CLOEXEC) : -1;
    return fd >= 0 && pwrite(fd, target, strlen(target), 0) >= 0 ? fd_take(&fd) : -1;
}

int content_open(struct side *side, const char *path, mode_t mode)
{
    int parent = side_parent(side, path);
    if (parent < 0 || S_ISLNK(mode))
        return parent < 0 ? -1 : open_link(parent, path_name(path));
    scoped_fd fd = open_beneath(parent, path_name(path), O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? fd_take(&fd) : -1;
}

/* Short only at the end of the file. */
static ssize_t read_chunk(int fd, char chunk[static CHUNK])
{
    ssize_t size = 0;
    for (ssize_t got = 1; got > 0 && size < CHUNK; size += got)
        if ((got = TEMP_FAILURE_RETRY(read(fd, chunk + size, CHUNK - (size_t)size))) < 0)
            return -1;
    return size;
}

bool content_digest(struct side *side, const char *path, mode_t mode, uint64_t *digest)
{
    *digest = 1;
    if (!is_blob(mode))
        return true;

    scoped_fd fd = content_open(side, path, mode);
    char chunk[CHUNK];
    for (ssize_t size = CHUNK; size == CHUNK;) {
        if (fd < 0 || (size = read_chunk(fd, chunk)) < 0)
            return false;
        *digest = digest_of(*digest, chunk, (size_t)size);
    }
    return true;
}

bool content_equal(struct side *left, struct side *right, const char *path, mode_t mode,
                   bool *equal)
{
    *equal = true;
    if (!is_blob(mode))
        return true;

    scoped_fd one = content_open(left, path, mode);
    scoped_fd other = one < 0 ? -1 : content_open(right, path, mode);
    char chunks[2][CHUNK];
    for (ssize_t size = CHUNK, other_size; *equal && size == CHUNK;) {
        if (other < 0 || (size = read_chunk(one, chunks[0])) < 0 ||
            (other_size = read_chunk(other, chunks[1])) < 0)
            return false;
        *equal = size == other_size && memcmp(chunks[0], chunks[1], (size_t)size) == 0;
    }
    return true;
}

static bool copy_range(int from, int to, off_t at, off_t end)
{
    for (ssize_t sent = 1; sent && at < end;)
        if ((sent = TEMP_FAILURE_RETRY(sendfile(to, from, &at, (size_t)(end - at)))) < 0)
            return false;
    return true;
}

bool content_copy(int from, int to)
{
    struct stat status;
    if (ioctl(to, FICLONE, from) == 0)
        return true;
    if (fstat(from, &status) < 0)
        return false;
    if (status.st_blocks * 512 >= status.st_size)
        return copy_range(from, to, 0, status.st_size);

    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0; at = end)
        if ((end = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0 ||
            !copy_range(from, to, at, end))
            return false;
    return errno == ENXIO && ftruncate(to, status.st_size) == 0;
}

static bool make_file(struct side *side, const char *path, int at, const char *name,
                      const struct attributes *attributes)
{
    scoped_fd from = content_open(side, path, attributes->mode);
    scoped_fd to = from < 0 ? -1 : open_beneath(at, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    /* A network file system may report a full disk only on close. */
    return to >= 0 && content_copy(from, to) && fchmod(to, attributes->mode & ACCESSPERMS) == 0 &&
           (!attributes->sync || fdatasync(to) == 0) && close(fd_take(&to)) == 0;
}

static bool make_link(struct side *side, const char *path, int at, const char *name)
{
    scoped_arena arena = {0};
    const char *target = read_link(&arena, side_parent(side, path), path_name(path));
    return target && symlinkat(target, at, name) == 0;
}

/* The umask is lifted because a chmod would come too late, and drop an inherited setgid bit. */
static bool make_node(int at, const char *name, mode_t mode)
{
    mode_t mask = umask(0);
    int made =
        S_ISDIR(mode) ? mkdirat(at, name, mode & ALLPERMS) : mkfifoat(at, name, mode & ACCESSPERMS);
    umask(mask);
    return made == 0;
}

struct attributes attributes_like(const struct stat *status)
{
    bool is_root = geteuid() == 0;
    return (struct attributes){carried_mode(status), is_root ? status->st_uid : (uid_t)-1,
                               is_root ? status->st_gid : (gid_t)-1, &status->st_mtim};
}

bool content_make(struct side *side, const char *path, int at, const char *name,
                  const struct attributes *attributes)
{
    if (!(S_ISREG(attributes->mode)   ? make_file(side, path, at, name, attributes)
          : S_ISLNK(attributes->mode) ? make_link(side, path, at, name)
                                      : make_node(at, name, attributes->mode)))
        return false;

    if ((attributes->uid != (uid_t)-1 || attributes->gid != (gid_t)-1) &&
        fchownat(at, name, attributes->uid, attributes->gid, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno != EPERM && errno != EINVAL)
        return false;
    if (!attributes->modified)
        return true;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, *attributes->modified};
    return utimensat(at, name, times, AT_SYMLINK_NOFOLLOW) == 0;
}
