/* The sandbox's own home, and the other folders that hutch keeps for a workspace between runs. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/planner.h"
#include "planner/steps.h"
#include "store/store.h"

enum { MAX_SET_ASIDE = 1000 };

/* plan_system has put a tmpfs on /home, and one on the home itself if it lies elsewhere. */
bool plan_home(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    if (planner->spec->home != HOME_KEEP)
        return true;
    if (!plan->workspace)
        return fail(planner->error, "--home keep keeps a home for each workspace, and this run has "
                                    "none; drop --workspace none, or use --home fresh");
    if (path_within(plan->home, plan->workspace_dest))
        return fail(planner->error,
                    "--home keep would cover %s, which is part of the workspace; "
                    "use --home fresh",
                    plan->home);
    add_bind(planner, store_path(plan, planner->arena, "home"), plan->home, MOUNT_WRITABLE,
             spec_origin(planner->spec, "home"));
    return true;
}

/* Root works in another user's workspace as that user, who must own what the sandbox writes to. */
static bool hand_over(const struct plan *plan, int dir, const char *path)
{
    const struct identity *identity = &plan->identity;
    return identity->host_uid == plan->caller.uid ||
           fchownat(dir, path, identity->host_uid, identity->host_gid, AT_SYMLINK_NOFOLLOW) == 0;
}

/* No sandbox sees the folders above these, so no link can have been planted there. */
static bool make_store(const struct plan *plan, const char *path, struct error *error)
{
    if (make_directories(AT_FDCWD, path, 0700) && hand_over(plan, AT_FDCWD, path) &&
        chmod(path, 0700) == 0)
        return true;
    fail_errno(error, "create %s", path);
    return fail_hint(error, "set XDG_STATE_HOME to a folder that you can write to");
}

/* Whatever an earlier run left in the way is renamed: it may be all that there is of some work. */
static bool set_aside(struct arena *arena, int dir, const char *name)
{
    errno = EEXIST;
    for (int i = 1; i <= MAX_SET_ASIDE && errno == EEXIST; i++)
        if (renameat2(dir, name, dir, arena_printf(arena, "%.200s.moved-%d", name, i),
                      RENAME_NOREPLACE) == 0)
            return true;
    return false;
}

/* Opens `name` as a `type`, which is S_IFDIR or S_IFREG, after making it one if it is not. */
static int open_as(const struct plan *plan, struct arena *arena, int dir, const char *name,
                   mode_t type)
{
    struct stat status;
    bool present = fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!present || (status.st_mode & S_IFMT) != type) {
        if (present && !set_aside(arena, dir, name))
            return -1;
        int made = type == S_IFDIR ? mkdirat(dir, name, 0755) : mknodat(dir, name, type | 0644, 0);
        if ((made < 0 && errno != EEXIST) || !hand_over(plan, dir, name))
            return -1;
    } else if (type == S_IFDIR && (status.st_mode & S_IRWXU) != S_IRWXU &&
               fchmodat(dir, name, status.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0) {
        return -1;
    }
    return open_beneath(dir, name, O_PATH, 0);
}

/* A sandbox has written here, and may be writing now: go name by name, and follow no link. */
static int open_in_home(const struct plan *plan, struct arena *arena, const char *home,
                        const char *path, mode_t type)
{
    scoped_fd dir = open_direct(AT_FDCWD, home, O_PATH | O_DIRECTORY, 0);
    string_list names = text_split(arena, path, "/");
    for (size_t i = 0; i < names.count && dir >= 0; i++) {
        int next = open_as(plan, arena, dir, names.items[i], i + 1 < names.count ? S_IFDIR : type);
        fd_close(&dir);
        dir = next;
    }
    return fd_take(&dir);
}

/* What a mount needs at its destination: S_IFDIR, S_IFREG, or 0 for nothing. */
static mode_t mount_point_type(const struct mount *mount)
{
    if (mount->kind == MOUNT_DATA)
        return S_IFREG;
    if (mount->kind == MOUNT_TMPFS || mount->kind == MOUNT_OVERLAY)
        return S_IFDIR;
    struct stat status;
    if (mount->kind != MOUNT_BIND || stat(mount->source, &status) < 0)
        return 0;
    return S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG;
}

static bool make_room(const struct plan *plan, struct arena *arena, const struct mount *home,
                      const struct mount *mount)
{
    mode_t type = mount_point_type(mount);
    if (!type && mount->kind != MOUNT_SYMLINK)
        return true;
    const char *path = type ? mount->dest : path_parent(arena, mount->dest);
    scoped_fd made = open_in_home(plan, arena, home->source, path_below(path, home->dest),
                                  type ? type : S_IFDIR);
    /* The name by which a --ro or --rw was given. If the sandbox has taken it, so be it. */
    return made >= 0 &&
           (type || symlinkat(mount->source, made, path_name(mount->dest)) == 0 || errno == EEXIST);
}

static bool prepare_mount_points(const struct plan *plan, const struct mount *home,
                                 struct arena *arena, struct error *error)
{
    struct plan so_far = *plan;
    each (mount, &plan->mounts) {
        so_far.mounts.count = (size_t)(mount - plan->mounts.items);
        const char *path = path_below(mount->dest, home->dest);
        if (path && *path && plan_mount_at(&so_far, mount->dest) == home &&
            !make_room(plan, arena, home, mount)) {
            fail_errno(error, "make room for %s in the kept home", mount->dest);
            return fail_hint(error, "remove %s to start with an empty one", home->source);
        }
    }
    return true;
}

/* Two overlays on one upper folder would corrupt it, so the second run waits, as cargo would. */
static bool lock_downloads(const struct plan *plan, int *lock, struct arena *arena,
                           struct error *error)
{
    const char *path = store_path(plan, arena, "downloads.lock");
    scoped_fd fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t timeout = (int64_t)plan->limits.timeout_ms * MILLISECOND;
    int64_t deadline = timeout ? clock_now() + timeout : NEVER;
    for (bool first = true; fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
         first = false) {
        if (fd < 0 || (errno != EAGAIN && errno != EACCES))
            return fail_errno(error, "lock %s", path);
        if (clock_now() > deadline)
            return fail(error, "another run is still downloading for this workspace; let it end, "
                               "or use --downloads ro");
        if (first && plan->context->shows_progress)
            say("waiting for another run that is downloading for this workspace");
        usleep(20 * 1000);
    }
    *lock = fd_take(&fd);
    return true;
}

bool plan_prepare(const struct plan *plan, int *lock, struct arena *arena, struct error *error)
{
    *lock = -1;
    const struct mount *home = NULL;
    const char *downloads = NULL;
    bool layered = false;
    each (mount, &plan->mounts) {
        const char *store = mount->kind == MOUNT_BIND ? mount->source
                            : mount->work             ? mount->upper
                                                      : NULL;
        if (!store || !plan->workspace || !path_within(store, plan->caller.state_dir))
            continue;
        if (!downloads)
            downloads = store_path(plan, arena, "downloads");
        if (store_is_home(plan, mount))
            home = mount;
        else if (!(mount->flags & MOUNT_WRITABLE) || !path_within(store, downloads))
            continue;
        if (!make_store(plan, store, error) ||
            (mount->work && !make_store(plan, mount->work, error)))
            return false;
        layered |= mount->work != NULL;
    }
    return (!home || prepare_mount_points(plan, home, arena, error)) &&
           (!layered || lock_downloads(plan, lock, arena, error));
}
