#include "sandbox/mounts/covers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/mounts/dest.h"
#include "sandbox/mounts/tree.h"

#define COVERS STASH "/covers"

/* A prepared root cannot be written to, so there the stash is a tmpfs of its own. */
static bool make_stash(struct root *root)
{
    if (!root->is_prepared)
        return mkdirat(root->base, STASH, 0) == 0;
    int stash = tree_create_at("tmpfs", "mode=0", MOUNT_WRITABLE, STASH);
    *list_push(root->arena, &root->to_seal) = stash;
    return stash >= 0;
}

bool root_prepare_for_guards(struct root *root, struct error *error)
{
    struct stat status;
    if (!root->lacks_stash && fstatat(root->base, STASH "/pile", &status, 0) == 0)
        return true;
    root->lacks_stash = false;
    if (!make_stash(root) || mkdirat(root->base, STASH "/pile", 0) < 0 ||
        mkdirat(root->base, STASH "/folder", 0555) < 0 ||
        mknodat(root->base, STASH "/file", S_IFREG | 0444, 0) < 0)
        return fail_errno(error, "create the covers for hidden files");
    return true;
}

bool stash_tree(const struct root *root, int tree)
{
    return tree_attach(tree, root->base, STASH "/pile");
}

static bool freeze(int dest)
{
    scoped_fd tree = tree_clone(dest, "", 0);
    return tree >= 0 && tree_attach(tree, dest, "");
}

static bool thaw(int dest)
{
    scoped_fd tree = tree_clone(dest, "", MOUNT_WRITABLE);
    return tree >= 0 && tree_unseal(tree) && tree_attach(tree, dest, "");
}

const char *cover_name(struct arena *arena, const char *dest)
{
    return arena_printf(arena, "%" PRIx64, digest_text(0, dest));
}

bool mark_cover_unread(int covers, const char *name)
{
    return utimensat(covers, name, (struct timespec[]){{0}, {.tv_nsec = UTIME_OMIT}}, 0) == 0;
}

/* A command owns the covers and can change their mode, so their file system is left no room. */
bool root_prepare_covers(const struct root *root)
{
    if (root->handles->covers >= 0)
        return true;
    scoped_fd tree = tree_create("tmpfs", "size=1,nr_inodes=32k", MOUNT_WRITABLE | MOUNT_NOEXEC);
    scoped_fd filler = tree < 0 ? -1 : openat(tree, "filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0);
    if (filler < 0 || fallocate(filler, 0, 0, 1) < 0 || mkdirat(root->base, COVERS, 0) < 0)
        return false;
    root->handles->covers = fd_take(&tree);
    return true;
}

/* Without one of its own, a file is hidden all the same, and only the evidence is lost. */
static int own_cover(const struct root *root, const struct mount *mount)
{
    const char *path = path_join(root->arena, COVERS, cover_name(root->arena, mount->dest));
    struct stat status;
    if (fstatat(root->base, COVERS "/filler", &status, 0) < 0 &&
        (!root_prepare_covers(root) || !tree_attach(root->handles->covers, root->base, COVERS)))
        return -1;
    if (mknodat(root->base, path, S_IFREG | 0444, 0) == 0)
        mark_cover_unread(root->base, path);
    return tree_clone(root->base, path, MOUNT_WRITABLE | MOUNT_NOEXEC);
}

static bool hide(const struct root *root, const struct mount *mount, int dest)
{
    struct stat status;
    if (fstat(dest, &status) < 0)
        return false;
    scoped_fd cover = S_ISDIR(status.st_mode) ? -1 : own_cover(root, mount);
    if (cover < 0)
        cover =
            tree_clone(root->base, S_ISDIR(status.st_mode) ? STASH "/folder" : STASH "/file", 0);
    return cover >= 0 && tree_attach(cover, dest, "");
}

/*
 * The kernel will not rename or remove a folder that has a mount on it anywhere in the namespace.
 * So a copy of its mount goes in the stash, with another on top. Mounting the folder on itself
 * would pin it too, but then files could not be renamed into it or out of it.
 */
static bool pin(const struct root *root, int dest)
{
    struct stat status;
    if (fstat(dest, &status) < 0)
        return false;
    if (!S_ISDIR(status.st_mode)) {
        scoped_fd itself = tree_clone(dest, "", MOUNT_WRITABLE);
        return itself >= 0 && tree_attach(itself, dest, "");
    }
    scoped_fd copy = tree_clone(dest, "", 0);
    scoped_fd cover = copy < 0 ? -1 : tree_clone(root->base, STASH "/folder", 0);
    return cover >= 0 && stash_tree(root, copy) && tree_attach(cover, copy, "");
}

static bool change_mode(const struct root *root, int dest, mode_t mode)
{
    return chmod(arena_printf(root->arena, "/proc/self/fd/%d", dest), mode & ~S_IFMT) == 0;
}

bool apply_cover(struct root *root, const struct mount *mount, struct error *error)
{
    scoped_fd dest = dest_open(root, mount->dest, true);
    if (dest < 0)
        return dest_is_excused(mount) || fail_errno(error, "guard %s", mount->dest);
    if ((mount->kind == MOUNT_HIDE || mount->kind == MOUNT_PIN) &&
        !root_prepare_for_guards(root, error))
        return false;

    bool done = mount->kind == MOUNT_FREEZE ? freeze(dest)
                : mount->kind == MOUNT_THAW ? thaw(dest)
                : mount->kind == MOUNT_HIDE ? hide(root, mount, dest)
                : mount->kind == MOUNT_PIN  ? pin(root, dest)
                : mount->kind == MOUNT_SEAL ? tree_seal(dest)
                                            : change_mode(root, dest, mount->mode);
    return done || fail_errno(error, "guard %s", mount->dest);
}
