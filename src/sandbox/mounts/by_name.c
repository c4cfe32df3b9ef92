#include "sandbox/mounts/by_name.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"

/* Whether nothing but our own empty folders can lie on the way to the destination. */
static bool is_untouched(const struct root *root, const struct mount *mount)
{
    for (const struct mount *earlier = root->plan->mounts.items; earlier < mount; earlier++)
        if (earlier->kind != MOUNT_TMPFS && earlier->kind != MOUNT_DIRECTORY &&
            path_within(mount->dest, earlier->dest))
            return false;
    return true;
}

static bool make_entry(const struct root *root, const struct mount *mount, mode_t mode)
{
    const char *path = mount->dest + 1;
    return (S_ISLNK(mode)   ? symlinkat(mount->source, root->base, path)
            : S_ISDIR(mode) ? mkdirat(root->base, path, mode & ~S_IFMT)
                            : mknodat(root->base, path, mode, 0)) == 0;
}

const char *create_by_name(const struct root *root, const struct mount *mount, mode_t mode)
{
    if (!root->plan || root->has_aliases || !mount->dest[1] || !is_untouched(root, mount))
        return NULL;
    bool made = make_entry(root, mount, mode) ||
                (errno == ENOENT &&
                 make_directories(root->base, path_parent(root->arena, mount->dest) + 1,
                                  0755 & ~mount->parents_umask) &&
                 make_entry(root, mount, mode));
    return made ? mount->dest + 1 : NULL;
}
