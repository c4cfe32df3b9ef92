/* The folders that are kept for a workspace, and that its sandboxes write to. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/store.h"

enum { MAX_MOVED = 1000 };

/* Whatever an earlier run left in the way is renamed: it may be all that there is of some work. */
static bool move_away(struct arena *arena, int dir, const char *name)
{
    errno = EEXIST;
    for (int i = 1; i <= MAX_MOVED && errno == EEXIST; i++)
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
        if (present && !move_away(arena, dir, name))
            return -1;
        int made = type == S_IFDIR ? mkdirat(dir, name, 0755) : mknodat(dir, name, type | 0644, 0);
        if ((made < 0 && errno != EEXIST) || !store_hand_over(plan, dir, name))
            return -1;
    } else if (type == S_IFDIR && (status.st_mode & S_IRWXU) != S_IRWXU &&
               fchmodat(dir, name, status.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0) {
        return -1;
    }
    return open_beneath(dir, name, O_PATH, 0);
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

/* A file of --file's in the home is only a start, so whatever has that name already stays. */
static bool seed(const struct plan *plan, int dir, const char *name, const struct mount *mount)
{
    scoped_fd file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return errno == EEXIST;
    return write_all(file, mount->data, mount->data_size) && store_hand_over(plan, dir, name);
}

/* A sandbox has written here, and may be writing now: go name by name, and follow no link. */
static bool make_mount_point(const struct plan *plan, struct arena *arena,
                             const struct mount *mount)
{
    mode_t type = mount_point_type(mount);
    bool is_seed = mount->kind == MOUNT_FILE && mount->flags & MOUNT_WRITABLE;
    if (!type && mount->kind != MOUNT_SYMLINK && !is_seed)
        return true;
    scoped_fd dir = open_direct(AT_FDCWD, mount->below->source, O_PATH | O_DIRECTORY, 0);
    string_list names = text_split(arena, path_below(mount->dest, mount->below->dest), "/");
    for (size_t i = 0; i < names.count && dir >= 0; i++) {
        bool is_last = i + 1 == names.count;
        if (is_last && is_seed)
            return seed(plan, dir, names.items[i], mount);
        /* The link is the name by which a --ro or --rw was given. A file of that name is kept. */
        if (is_last && !type)
            return symlinkat(mount->source, dir, names.items[i]) == 0 || errno == EEXIST;
        int next = open_as(plan, arena, dir, names.items[i], is_last ? type : S_IFDIR);
        fd_close(&dir);
        dir = next;
    }
    return dir >= 0;
}

/* No sandbox sees the folders above these, so no link can have been planted there. */
static bool make_folder(const struct plan *plan, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_mode == (S_IFDIR | 0700) &&
        status.st_uid == plan->identity.host_uid && status.st_gid == plan->identity.host_gid)
        return true;
    if (make_directories(AT_FDCWD, path, 0700) && store_hand_over(plan, AT_FDCWD, path) &&
        chmod(path, 0700) == 0)
        return true;
    fail_errno(error, "create %s", path);
    return fail_hint(error, "set XDG_STATE_HOME to a folder that you can write to");
}

static bool is_kept(const struct plan *plan, const struct mount *mount)
{
    return mount && mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE &&
           path_within(mount->source, plan->caller.state_dir) &&
           (mount->origin.kind == ORIGIN_DOWNLOADS || mount->origin.kind == ORIGIN_CACHE ||
            same(mount->dest, plan->home)) &&
           !same(mount->dest, plan->workspace_dest);
}

bool store_make_folders(const struct plan *plan, struct arena *arena, struct error *error)
{
    each (mount, &plan->mounts) {
        if (is_kept(plan, mount) && !make_folder(plan, mount->source, error))
            return false;
        if (mount->work && mount->origin.kind == ORIGIN_DOWNLOADS &&
            !(make_folder(plan, mount->upper, error) && make_folder(plan, mount->work, error)))
            return false;
        if (is_kept(plan, mount->below) && !make_mount_point(plan, arena, mount)) {
            fail_errno(error, "make room for %s", mount->dest);
            return fail_hint(error, "remove %s to start with an empty one", mount->below->source);
        }
    }
    return true;
}
