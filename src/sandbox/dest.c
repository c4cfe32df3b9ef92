#include "sandbox/dest.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"

static bool follows_links(const struct root *root)
{
    return root->plan && root->plan->loosened.follow_links;
}

int dest_open(const struct root *root, const char *path, bool link_itself)
{
    if (!follows_links(root))
        return sys_openat2(root->top, path[1] ? path + 1 : ".",
                           O_PATH | (link_itself ? O_NOFOLLOW : 0), 0, RESOLVE_NO_SYMLINKS);

    /* A rename anywhere on the machine can make the kernel doubt a ".." and ask for another try. */
    enum { ATTEMPTS = 100 };
    int fd = -1;
    for (int i = 0; i < ATTEMPTS; i++)
        if ((fd = sys_openat2(root->top, path, O_PATH, 0, RESOLVE_IN_ROOT)) >= 0 || errno != EAGAIN)
            break;
    return fd;
}

/* No link is followed, so the plan's text is enough to tell what a path lies on. */
bool dest_is_ours(const struct root *root, const struct mount *mount)
{
    if (!root->plan || follows_links(root))
        return root->plan;

    struct plan so_far = {.mounts = root->plan->mounts};
    so_far.mounts.count = (size_t)(mount - root->plan->mounts.items);
    const struct mount *below = plan_mount_at(&so_far, mount->dest);
    return !below || below->kind == MOUNT_TMPFS;
}

static int make(const struct root *root, const char *path, mode_t mode)
{
    scoped_fd parent = dest_open_parent(root, path);
    if (parent < 0)
        return -1;
    int made = S_ISDIR(mode) ? mkdirat(parent, path_name(path), mode & ~S_IFMT)
                             : mknodat(parent, path_name(path), mode, 0);
    return made < 0 && errno != EEXIST ? -1 : dest_open(root, path, false);
}

int dest_open_parent(const struct root *root, const char *path)
{
    const char *parent = path_parent(root->arena, path);
    int fd = dest_open(root, parent, false);
    return fd < 0 && errno == ENOENT ? make(root, parent, S_IFDIR | 0755) : fd;
}

int dest_make(const struct root *root, const struct mount *mount, mode_t mode)
{
    int fd = dest_open(root, mount->dest, false);
    if (fd >= 0 || errno != ENOENT || !dest_is_ours(root, mount))
        return fd;
    return make(root, mount->dest, mode);
}

bool dest_is_excused(const struct mount *mount)
{
    return mount->flags & MOUNT_OPTIONAL && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
}
