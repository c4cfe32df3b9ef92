#include "store/store.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"

const char *store_path(const struct plan *plan, struct arena *arena, const char *name)
{
    return path_join(arena, place_workspace_state(arena, plan->caller.state_dir, plan->workspace),
                     name);
}

bool store_is_home(const struct plan *plan, const struct mount *mount)
{
    return plan->spec->home == HOME_KEEP && mount->kind == MOUNT_BIND &&
           same(mount->dest, plan->home) && path_within(mount->source, plan->caller.state_dir);
}

bool store_is_downloading(const struct plan *plan, struct arena *arena)
{
    scoped_fd fd = open(store_path(plan, arena, "downloads.lock"), O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
