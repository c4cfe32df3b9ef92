#include "sandbox/mounts/dest.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"

static bool follows_links(const struct root *root)
{
    return root->plan && root->plan->loosened.follow_links;
}

int dest_open(const struct root *root, const char *path, bool link_itself)
{
    int flags = O_PATH | (link_itself ? O_NOFOLLOW : 0);
    if (!follows_links(root))
        return sys_openat2(root->top, path[1] ? path + 1 : ".", flags, 0, RESOLVE_NO_SYMLINKS);

    /* A rename anywhere on the machine can make the kernel doubt a ".." and ask for another try. */
    enum { ATTEMPTS = 100 };
    int fd = -1;
    for (int i = 0; i < ATTEMPTS; i++)
        if ((fd = sys_openat2(root->top, path, flags, 0, RESOLVE_IN_ROOT)) >= 0 || errno != EAGAIN)
            break;
    return fd;
}

/* No link is followed, so the plan's text is enough to tell what a path lies on. */
bool dest_is_ours(const struct root *root, const struct mount *mount)
{
    return root->plan &&
           (follows_links(root) || !mount->below || mount->below->kind == MOUNT_TMPFS);
}

static bool make_entry(int dir, const char *path, mode_t mode, const char *target)
{
    return (S_ISLNK(mode)   ? symlinkat(target, dir, path)
            : S_ISDIR(mode) ? mkdirat(dir, path, mode & ~S_IFMT)
                            : mknodat(dir, path, mode, 0)) == 0;
}

const char *dest_make_by_name(const struct root *root, const struct mount *mount, mode_t mode)
{
    const char *path = mount->dest + 1;
    if (!root->plan || root->has_aliases || !*path || !mount->has_plain_way)
        return NULL;
    if (root->is_prepared && !mount->below)
        return path;
    bool made = make_entry(root->base, path, mode, mount->source) ||
                (errno == ENOENT &&
                 make_directories(root->base, path_parent(root->arena, mount->dest) + 1,
                                  0755 & ~mount->parents_umask) &&
                 make_entry(root->base, path, mode, mount->source));
    return made ? path : NULL;
}

static int make(const struct root *root, const char *path, mode_t mode, mode_t parents_umask);

static int open_parent(const struct root *root, const char *path, mode_t umask)
{
    const char *parent = path_parent(root->arena, path);
    int fd = dest_open(root, parent, false);
    return fd < 0 && errno == ENOENT ? make(root, parent, S_IFDIR | (0755 & ~umask), umask) : fd;
}

static int make(const struct root *root, const char *path, mode_t mode, mode_t parents_umask)
{
    scoped_fd parent = open_parent(root, path, parents_umask);
    if (parent < 0)
        return -1;
    const char *name = path_name(path);
    if (!make_entry(parent, name, mode, "") && errno != EEXIST)
        return -1;
    return sys_openat2(parent, name, O_PATH, 0, RESOLVE_NO_SYMLINKS);
}

int dest_open_parent(const struct root *root, const struct mount *mount)
{
    return open_parent(root, mount->dest, mount->parents_umask);
}

/* Where links are followed, the last name still may not be one. */
static int check_type(int fd, mode_t mode)
{
    struct stat found;
    if (fstat(fd, &found) == 0) {
        if (!S_ISLNK(found.st_mode) && S_ISDIR(found.st_mode) == S_ISDIR(mode))
            return fd;
        errno = S_ISLNK(found.st_mode) ? ELOOP : S_ISDIR(mode) ? EEXIST : EISDIR;
    }
    fd_close(&fd);
    return -1;
}

int dest_make(const struct root *root, const struct mount *mount, mode_t mode)
{
    int fd = dest_open(root, mount->dest, follows_links(root));
    if (fd >= 0 && follows_links(root))
        return check_type(fd, mode);
    if (fd >= 0 || errno != ENOENT || !dest_is_ours(root, mount))
        return fd;
    return make(root, mount->dest, mode, mount->parents_umask);
}

bool dest_is_excused(const struct mount *mount)
{
    return mount->flags & MOUNT_OPTIONAL && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
}
