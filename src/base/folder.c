#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

bool folder_take(struct folder *folder, int fd)
{
    folder->fd = fd;
    folder->size = folder->at = 0;
    folder->failed = fd < 0;
    return !folder->failed;
}

bool folder_open(struct folder *folder, int dir, const char *path)
{
    errno = ENAMETOOLONG;
    if (strlen(path) + sizeof "/." > sizeof folder->entries)
        return folder_take(folder, -1);
    /* To look up "." in a folder takes the right to enter it. */
    stpcpy(stpcpy(folder->entries, path), path[0] ? "/." : ".");
    return folder_take(folder, open_direct(dir, folder->entries, O_RDONLY | O_DIRECTORY, 0));
}

static bool refill(struct folder *folder)
{
    folder->at = 0;
    folder->size = getdents64(folder->fd, folder->entries, sizeof folder->entries);
    folder->failed = folder->size < 0;
    return folder->size > 0;
}

const struct dirent64 *folder_next(struct folder *folder)
{
    while (!folder->failed && (folder->at < folder->size || refill(folder))) {
        struct dirent64 *entry = (void *)(folder->entries + folder->at);
        folder->at += entry->d_reclen;
        if (same(entry->d_name, ".") || same(entry->d_name, ".."))
            continue;

        struct stat status;
        if (entry->d_type != DT_UNKNOWN)
            return entry;
        if (fstatat(folder->fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            entry->d_type = IFTODT(status.st_mode);
            return entry;
        }
        folder->failed = errno != ENOENT;
    }
    return NULL;
}

void folder_close(struct folder *folder)
{
    fd_close(&folder->fd);
}
