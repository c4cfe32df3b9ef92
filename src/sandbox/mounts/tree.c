#include "sandbox/mounts/tree.h"

#include <errno.h>
#include <linux/mount.h>
#include <string.h>

#include "base/fd.h"
#include "base/kernel.h"

static uint64_t attributes(unsigned flags)
{
    return MOUNT_ATTR_NOSUID | (flags & MOUNT_WRITABLE ? 0 : MOUNT_ATTR_RDONLY) |
           (flags & MOUNT_NOEXEC ? MOUNT_ATTR_NOEXEC : 0) |
           (flags & MOUNT_DEVICES ? 0 : MOUNT_ATTR_NODEV);
}

static bool change_at(int dir, const char *path, unsigned flags, struct mount_attr change)
{
    return syscall(SYS_mount_setattr, dir, path, flags, &change, sizeof change) == 0;
}

static bool change(int tree, unsigned flags, struct mount_attr change)
{
    return change_at(tree, "", AT_EMPTY_PATH | flags, change);
}

static bool configure(int context, unsigned command, const char *key, const char *value)
{
    return syscall(SYS_fsconfig, context, command, key, value, 0) == 0;
}

int tree_create(const char *type, const char *options, unsigned flags)
{
    scoped_fd context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0 || !configure(context, FSCONFIG_SET_STRING, "source", type))
        return -1;

    char *rest = options ? strdupa(options) : NULL;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");
        if (*key &&
            !configure(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value))
            return -1;
    }
    if (!configure(context, FSCONFIG_CMD_CREATE, NULL, NULL))
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes(flags));
}

int tree_clone(int dir, const char *path, unsigned flags)
{
    scoped_fd tree = (int)syscall(SYS_open_tree, dir, path,
                                  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
                                      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || !change(tree, AT_RECURSIVE, (struct mount_attr){.attr_set = attributes(flags)}))
        return -1;
    return fd_take(&tree);
}

int tree_create_at(const char *type, const char *options, unsigned flags, const char *path)
{
    unsigned long old_style = MS_NOSUID | (flags & MOUNT_WRITABLE ? 0 : MS_RDONLY) |
                              (flags & MOUNT_NOEXEC ? MS_NOEXEC : 0) |
                              (flags & MOUNT_DEVICES ? 0 : MS_NODEV);
    if (syscall(SYS_mount, type, path, type, old_style, options) < 0)
        return -1;
    return open(path, O_PATH | O_CLOEXEC);
}

bool tree_bind_at(const char *source, const char *path, unsigned flags)
{
    if (syscall(SYS_mount, source, path, NULL, (unsigned long)(MS_BIND | MS_REC), NULL) < 0)
        return false;
    if (change_at(AT_FDCWD, path, AT_RECURSIVE, (struct mount_attr){.attr_set = attributes(flags)}))
        return true;
    /* The mount stands and is still writable, so this must not pass for a path that is absent. */
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        errno = EIO;
    return false;
}

bool tree_attach(int tree, int dir, const char *path)
{
    return syscall(SYS_move_mount, tree, "", dir, path,
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool tree_seal(int tree)
{
    return change(tree, 0, (struct mount_attr){.attr_set = MOUNT_ATTR_RDONLY});
}

bool tree_unseal(int tree)
{
    return change(tree, 0, (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY});
}

bool tree_set_bindable(int tree, bool bindable)
{
    return change(tree, 0,
                  (struct mount_attr){.propagation = bindable ? MS_PRIVATE : MS_UNBINDABLE});
}
