#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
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
