#include "sandbox/mounts/root.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/mounts/covers.h"
#include "sandbox/mounts/dest.h"
#include "sandbox/mounts/overlay.h"
#include "sandbox/mounts/proc.h"
#include "sandbox/mounts/tree.h"

static mode_t mode_or(const struct mount *mount, mode_t usual)
{
    return mount->mode ? mount->mode & ~S_IFMT : usual;
}

static bool start_from_image(struct root *root, const char *prepared, struct error *error)
{
    const struct mount *image = root->plan->image;
    root->is_prepared = true;
    root->lacks_stash = true;
    if ((root->base = overlay_create_root(root, prepared)) >= 0)
        return true;
    fail_as(error, ERROR_FILE_SYSTEM, "mount an overlay on the image in %s", image->source);
    return image->upper &&
           fail_hint(error, "its changes go to %s, which must be on a local disk", image->upper);
}

/* The new root is stacked on the old one, where it hides nothing: lookups start underneath. */
bool root_create(struct root *root, const struct launch *launch, struct sandbox *handles,
                 struct arena *arena, struct error *error)
{
    const struct plan *plan = launch->plan;
    *root = (struct root){.plan = plan, .handles = handles, .arena = arena};
    unsigned long propagation = plan->loosened.follow_host_mounts ? MS_SLAVE : MS_PRIVATE;
    if (mount(NULL, "/", NULL, MS_REC | propagation, NULL) < 0)
        return fail_as(error, ERROR_PROPAGATION, "make the mounts private");

    if (plan->image && !start_from_image(root, launch->root, error))
        return false;
    if (!plan->image)
        root->is_prepared =
            launch->root && (root->base = tree_clone(AT_FDCWD, launch->root, 0)) >= 0;
    if (!root->is_prepared)
        root->base = tree_create("tmpfs", "mode=0755", MOUNT_WRITABLE);
    root->top = root->base;
    if (root->base < 0 || !tree_attach(root->base, AT_FDCWD, "/") || fchdir(root->base) < 0)
        return fail_errno(error, "mount the new root");
    return true;
}

/* The root is still empty, so no link lies on the way. Programs can do without this mount. */
void root_show_cgroup(const struct root *root)
{
    const char *path = &CGROUP_PATH[1];
    scoped_fd leaf = make_directories(root->base, path, 0755)
                         ? tree_create_at("cgroup2", NULL, MOUNT_NOEXEC, path)
                         : -1;
}

static mode_t mount_point_mode(mode_t of_source)
{
    return S_ISDIR(of_source) ? S_IFDIR | 0755 : S_IFREG | 0444;
}

static bool attach(struct root *root, const struct mount *mount, int tree, struct error *error)
{
    struct stat status;
    if (fstat(tree, &status) < 0)
        return fail_errno(error, "look at the mount for %s", mount->dest);
    const char *name = dest_make_by_name(root, mount, mount_point_mode(status.st_mode));
    if (name)
        return tree_attach(tree, root->base, name) || fail_errno(error, "mount at %s", mount->dest);

    root->has_aliases |= root->plan && root->plan->loosened.follow_links;
    scoped_fd dest = dest_make(root, mount, mount_point_mode(status.st_mode));
    if (dest < 0 && dest_is_excused(mount))
        return true;
    if (dest < 0) {
        fail_errno(error, "mount at %s", mount->dest);
        if (errno == ELOOP)
            return fail_hint(error, "hutch follows no symbolic link to a mount point");
        return errno == ENOENT && fail_hint(error, "create it first: hutch creates nothing there");
    }
    if (!tree_attach(tree, dest, ""))
        return fail_errno(error, "mount at %s", mount->dest);
    if (!same(mount->dest, "/"))
        return true;
    root->covered++;
    return (root->top = fcntl(tree, F_DUPFD_CLOEXEC, 3)) >= 0 ||
           fail_errno(error, "keep the new root");
}

static bool is_same_file(int left, int right)
{
    struct stat one, other;
    return fstat(left, &one) == 0 && fstat(right, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

static bool mount_bind(struct root *root, const struct mount *mount, struct error *error)
{
    const char *name = mount->source;
    const char *point = mount->system_type
                            ? dest_make_by_name(root, mount, mount_point_mode(mount->system_type))
                            : NULL;
    if (point)
        return tree_bind_at(name, point, mount->flags) || dest_is_excused(mount) ||
               fail_errno(error, "mount %s", name);

    scoped_fd source = open_direct(AT_FDCWD, name, O_PATH, 0);
    if (source < 0)
        return dest_is_excused(mount) || fail_as(error, ERROR_MOUNT_SOURCE, "open %s", name);
    /* The kernel mounts no descriptor that was opened in another mount namespace. */
    if (mount->flags & MOUNT_FROM_FD && !is_same_file(source, mount->source_fd))
        return fail(error, "%s is no longer what descriptor %d is open on", name, mount->source_fd);

    /* A copy of the host's root must not take in the new one that is stacked on it. */
    bool is_host_root = same(name, "/");
    if (is_host_root && !tree_set_bindable(root->base, false))
        return fail_errno(error, "mount %s", name);
    scoped_fd tree = tree_clone(source, "", mount->flags);
    if (tree < 0 || (is_host_root && !tree_set_bindable(root->base, true)))
        return fail_errno(error, "mount %s", name);
    return attach(root, mount, tree, error);
}

/* A new file system at the destination, or -1. */
static int mount_new(struct root *root, const struct mount *mount, const char *type,
                     const char *options, unsigned flags, struct error *error)
{
    const char *point = dest_make_by_name(root, mount, mount_point_mode(S_IFDIR));
    scoped_fd tree =
        point ? tree_create_at(type, options, flags, point) : tree_create(type, options, flags);
    if (tree < 0)
        fail_as(error, ERROR_FILE_SYSTEM, "mount %s on %s", type, mount->dest);
    return tree >= 0 && (point || attach(root, mount, tree, error)) ? fd_take(&tree) : -1;
}

static bool mount_tmpfs(struct root *root, const struct mount *mount, struct error *error)
{
    const char *options = arena_printf(root->arena, "mode=%o", mode_or(mount, 0755));
    if (mount->size)
        options = arena_printf(root->arena, "%s,size=%" PRIu64, options, mount->size);
    /* The size counts data alone, and an empty file takes a kilobyte of the kernel's memory. */
    if (mount->size && mount->flags & MOUNT_SCRATCH)
        options =
            arena_printf(root->arena, "%s,nr_inodes=%" PRIu64, options, 1024 + mount->size / 2048);
    scoped_fd tree = mount_new(root, mount, "tmpfs", options, mount->flags | MOUNT_WRITABLE, error);
    if (tree < 0)
        return false;

    struct sandbox *handles = root->handles;
    if (!(mount->flags & MOUNT_WRITABLE))
        *list_push(root->arena, &root->to_seal) = fd_take(&tree);
    else if (mount->flags & MOUNT_SCRATCH && handles->scratch_count == MAX_SCRATCH)
        return fail(error, "a sandbox can have at most %d scratch mounts", MAX_SCRATCH);
    else if (mount->flags & MOUNT_SCRATCH)
        handles->scratch[handles->scratch_count++] = fd_take(&tree);
    return true;
}

static bool mount_proc(struct root *root, const struct mount *mount, struct error *error)
{
    fd_close(&root->handles->proc);
    root->handles->proc =
        mount_new(root, mount, "proc", NULL, MOUNT_WRITABLE | MOUNT_NOEXEC, error);
    return root->handles->proc >= 0 &&
           guard_proc(root->handles->proc, root->plan, root->arena, error);
}

static bool mount_kernel(struct root *root, const struct mount *mount, struct error *error)
{
    scoped_fd tree = mount_new(root, mount, mount->source, mount->options, mount->flags, error);
    return tree >= 0 || mount->flags & MOUNT_OPTIONAL;
}

static bool mount_overlay(struct root *root, const struct mount *mount, struct error *error)
{
    scoped_fd tree = overlay_create(root, mount);
    if (tree < 0)
        return mount->flags & MOUNT_OPTIONAL ||
               fail_as(error, ERROR_FILE_SYSTEM, "mount an overlay on %s", mount->dest);
    return attach(root, mount, tree, error);
}

static bool write_data(int dir, const char *name, const struct mount *mount, mode_t usual_mode)
{
    scoped_fd file = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                            mode_or(mount, usual_mode));
    return file >= 0 && write_all(file, mount->data, mount->data_size);
}

static bool mount_data(struct root *root, const struct mount *mount, struct error *error)
{
    const char *name = root->is_prepared ? STASH "/data" : ".hutch-data";
    if (root->is_prepared && !root_prepare_for_guards(root, error))
        return false;
    scoped_fd tree =
        write_data(root->base, name, mount, 0644) ? tree_clone(root->base, name, mount->flags) : -1;
    if (tree < 0)
        return fail_errno(error, "write %s", mount->dest);
    return attach(root, mount, tree, error) &&
           (unlinkat(root->base, name, 0) == 0 || fail_errno(error, "write %s", mount->dest));
}

static bool create_directory(struct root *root, const struct mount *mount, struct error *error)
{
    if (dest_make_by_name(root, mount, S_IFDIR | mode_or(mount, 0755)))
        return true;
    scoped_fd dest = dest_make(root, mount, S_IFDIR | mode_or(mount, 0755));
    return dest >= 0 || mount->flags & MOUNT_OPTIONAL ||
           fail_errno(error, "create %s", mount->dest);
}

/* The same link may be asked for twice. */
static bool check_occupant(struct root *root, int parent, const struct mount *mount,
                           struct error *error)
{
    const char *target = read_link(root->arena, parent, path_name(mount->dest));
    if (!target)
        fail(error, "destination exists and is not a symlink");
    else if (same(target, mount->source))
        return true;
    else
        fail(error, "existing destination is %s", target);
    error->kind = ERROR_OCCUPIED;
    return root->plan->spec && fail_within(error, "cannot create %s", mount->dest);
}

static bool create_entry(struct root *root, const struct mount *mount, struct error *error)
{
    bool is_optional = mount->flags & MOUNT_OPTIONAL;
    if (mount->kind == MOUNT_SYMLINK && dest_make_by_name(root, mount, S_IFLNK))
        return true;
    if (!dest_is_ours(root, mount))
        return is_optional ||
               fail(error, "cannot create %s in a folder of the host's", mount->dest);

    root->has_aliases |= root->plan->loosened.follow_links;
    scoped_fd parent = dest_open_parent(root, mount);
    const char *name = path_name(mount->dest);
    if (parent >= 0 && (mount->kind == MOUNT_FILE ? write_data(parent, name, mount, 0644)
                                                  : symlinkat(mount->source, parent, name) == 0))
        return true;
    if (is_optional && (errno == EEXIST || errno == ELOOP))
        return true;
    if (parent >= 0 && errno == EEXIST)
        return check_occupant(root, parent, mount, error);
    return fail_errno(error, "create %s", mount->dest);
}

bool root_apply(struct root *root, const struct mount *mount, struct error *error)
{
    if (root->is_prepared && mount_is_prepared(mount))
        return true;
    switch (mount->kind) {
    case MOUNT_BIND:
        return mount_bind(root, mount, error);
    case MOUNT_TMPFS:
        return mount_tmpfs(root, mount, error);
    case MOUNT_PROC:
        return mount_proc(root, mount, error);
    case MOUNT_KERNEL:
        return mount_kernel(root, mount, error);
    case MOUNT_OVERLAY:
        return mount_overlay(root, mount, error);
    case MOUNT_DATA:
        return mount_data(root, mount, error);
    case MOUNT_DIRECTORY:
        return create_directory(root, mount, error);
    case MOUNT_FILE:
    case MOUNT_SYMLINK:
        return create_entry(root, mount, error);
    case MOUNT_CHMOD:
    case MOUNT_SEAL:
    case MOUNT_FREEZE:
    case MOUNT_THAW:
    case MOUNT_HIDE:
    case MOUNT_PIN:
        break;
    }
    return apply_cover(root, mount, error);
}

bool root_enter(struct root *root, struct error *error)
{
    each (tree, &root->to_seal)
        if (!tree_seal(*tree))
            return fail_errno(error, "make a tmpfs read-only");

    /* With both arguments the same, the old root ends up on top of the new, ready to be dropped. */
    if (fchdir(root->top) < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return fail_errno(error, "enter the new root");
    /* Each call takes the topmost mount, and the roots that `top` covered lie on the old one. */
    for (unsigned i = 0; i <= root->covered; i++)
        if (umount2(".", MNT_DETACH) < 0)
            return fail_errno(error, "let go of the host's root");
    return true;
}
