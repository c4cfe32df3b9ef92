/* The home that --home keep keeps for a workspace. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/parts.h"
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
    /* The link is the name by which a --ro or --rw was given. A file of that name is kept. */
    return made >= 0 &&
           (type || symlinkat(mount->source, made, path_name(mount->dest)) == 0 || errno == EEXIST);
}

bool home_prepare(const struct plan *plan, struct arena *arena, struct error *error)
{
    each (mount, &plan->mounts) {
        const struct mount *home = mount->below;
        if (store_is_home(plan, mount) && !store_make_folder(plan, mount->source, error))
            return false;
        if (home && store_is_home(plan, home) && !same(mount->dest, home->dest) &&
            !make_room(plan, arena, home, mount)) {
            fail_errno(error, "make room for %s in the kept home", mount->dest);
            return fail_hint(error, "remove %s to start with an empty one", home->source);
        }
    }
    return true;
}
