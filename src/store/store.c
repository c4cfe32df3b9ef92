#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"

const char *store_path(const struct plan *plan, struct arena *arena, const char *name)
{
    return path_join(arena, place_workspace_state(arena, plan->caller.state_dir, plan->workspace),
                     name);
}

bool store_is_downloading(const struct plan *plan, struct arena *arena)
{
    scoped_fd fd = open(store_path(plan, arena, "downloads.lock"), O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int store_open_record(const struct plan *plan, struct arena *arena)
{
    const char *path = store_path(plan, arena, "workspace");
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT || !make_directories(AT_FDCWD, path_parent(arena, path), 0700))
        return fd_take(&fd);
    const char *text = arena_printf(arena, STORE_FORMAT "%s", plan->workspace);
    fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && write_all(fd, text, strlen(text)) ? fd_take(&fd) : -1;
}

bool store_is_used(const struct plan *plan)
{
    each (mount, &plan->mounts)
        if (mount->origin.kind == ORIGIN_CACHE ||
            (mount->origin.kind == ORIGIN_DOWNLOADS &&
             path_within(mount->upper ?: mount->source ?: "/", plan->caller.state_dir)))
            return true;
    return plan->spec->draft || plan->spec->home == HOME_KEEP;
}

/* Root works in another user's workspace as that user, who must own what the sandbox writes to. */
bool store_hand_over(const struct plan *plan, int dir, const char *path)
{
    const struct identity *identity = &plan->identity;
    return (identity->host_uid == plan->caller.uid && identity->host_gid == plan->caller.gid) ||
           fchownat(dir, path, identity->host_uid, identity->host_gid, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *store_own_base(struct arena *arena, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno == ENOENT ? store_own_base(arena, path_parent(arena, path)) : NULL;
    return status.st_uid == geteuid() && path[1] ? path : NULL;
}
