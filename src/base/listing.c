#include "base/listing.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"

bool listing_open(struct listing *listing, int dir, const char *path)
{
    listing->fd = -1;
    listing->size = listing->at = 0;
    errno = ENAMETOOLONG;
    if (strlen(path) < PATH_MAX) {
        stpcpy(stpcpy(listing->entries, path), path[0] ? "/." : ".");
        listing->fd = open_direct(dir, listing->entries, O_RDONLY | O_DIRECTORY, 0);
    }
    listing->failed = listing->fd < 0;
    return !listing->failed;
}

static bool refill(struct listing *listing)
{
    listing->at = 0;
    listing->size = getdents64(listing->fd, listing->entries, sizeof listing->entries);
    listing->failed = listing->size < 0;
    return listing->size > 0;
}

const struct dirent64 *listing_next(struct listing *listing)
{
    while (!listing->failed && (listing->at < listing->size || refill(listing))) {
        struct dirent64 *entry = (void *)(listing->entries + listing->at);
        listing->at += entry->d_reclen;
        if (same(entry->d_name, ".") || same(entry->d_name, ".."))
            continue;

        struct stat status;
        if (entry->d_type != DT_UNKNOWN)
            return entry;
        if (fstatat(listing->fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            entry->d_type = IFTODT(status.st_mode);
            return entry;
        }
        listing->failed = errno != ENOENT;
    }
    return NULL;
}

void listing_close(struct listing *listing)
{
    fd_close(&listing->fd);
}
