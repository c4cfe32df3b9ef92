#include "store/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"
#include "store/parts.h"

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

/* Root works in another user's workspace as that user, who must own what the sandbox writes to. */
bool store_hand_over(const struct plan *plan, int dir, const char *path)
{
    const struct identity *identity = &plan->identity;
    return (identity->host_uid == plan->caller.uid && identity->host_gid == plan->caller.gid) ||
           fchownat(dir, path, identity->host_uid, identity->host_gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* No sandbox sees the folders above these, so no link can have been planted there. */
bool store_make_folder(const struct plan *plan, const char *path, struct error *error)
{
    if (make_directories(AT_FDCWD, path, 0700) && store_hand_over(plan, AT_FDCWD, path) &&
        chmod(path, 0700) == 0)
        return true;
    fail_errno(error, "create %s", path);
    return fail_hint(error, "set XDG_STATE_HOME to a folder that you can write to");
}
