#include "supervise/guards.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/mounts/covers.h"
#include "sandbox/mounts/dest.h"
#include "sandbox/mounts/root.h"
#include "sandbox/mounts/tree.h"

enum { MAX_ATTEMPTS = 1000 };

/* Looking. */

struct found {
    int error; /* an errno value, and then the rest is zero */
    uint64_t inode, device;
    int64_t born; /* by the calendar; 0 if the file system does not say */
    bool is_mount, is_read_only, is_tmpfs;
};

static struct found look_at(int fd)
{
    struct statx status;
    struct statfs system;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0 ||
        fstatfs(fd, &system) < 0)
        return (struct found){.error = errno};
    return (struct found){
        .inode = status.stx_ino,
        .device = (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
        .born = status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec,
        .is_mount = status.stx_attributes & STATX_ATTR_MOUNT_ROOT,
        .is_read_only = system.f_flags & ST_RDONLY,
        .is_tmpfs = system.f_type == TMPFS_MAGIC,
    };
}

static struct found look(const struct root *root, const char *dest)
{
    scoped_fd fd = dest_open(root, dest, true);
    return look_at(fd);
}

/* Whether the host can take the mount away, and a wall with it. */
static bool is_guard(const struct mount *mount)
{
    if (mount->kind == MOUNT_HIDE || mount->kind == MOUNT_FREEZE)
        return true;
    if (mount->kind != MOUNT_TMPFS && mount->kind != MOUNT_DATA &&
        (mount->kind != MOUNT_BIND || mount->flags & MOUNT_WRITABLE))
        return false;
    const struct mount *below = mount->below;
    while (below && same(below->dest, mount->dest))
        below = below->below;
    return !mount->is_covered && below &&
           (below->kind == MOUNT_BIND || below->kind == MOUNT_FREEZE ||
            below->kind == MOUNT_OVERLAY || below->kind == MOUNT_THAW);
}

static bool is_missing(const struct root *root, int covers, const struct mount *guard,
                       struct found found)
{
    if (found.error)
        return found.error != ENOENT && found.error != ENOTDIR && found.error != ELOOP;
    if (guard->kind == MOUNT_TMPFS)
        return !found.is_mount || !found.is_tmpfs;
    if (guard->kind == MOUNT_HIDE || guard->kind == MOUNT_DATA)
        return !found.is_mount || /* a prepared root may share its device with the workspace */
               (found.device != look_at(root->top).device && /* where the covers come from */
                found.device != look(root, "/" STASH).device &&
                found.device != look_at(covers).device);
    return !found.is_read_only;
}

bool guard_has_lapsed(const struct sandbox *sandbox, const struct mount *mount, int64_t *age)
{
    if (!is_guard(mount))
        return false;
    struct root root = {.top = sandbox->root};
    struct found found = look(&root, mount->dest);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *age = now.tv_sec * SECOND + now.tv_nsec - found.born;
    return !found.error && is_missing(&root, sandbox->covers, mount, found);
}

static bool has_pin(const struct guard_record *record, const struct guard_record *wanted,
                    const char *dest)
{
    const uint64_t *pinned = table_get(&record->pins, dest), *now = table_get(&wanted->pins, dest);
    return pinned && *pinned == *now;
}

static void take_record(struct guard_record *record, const struct root *root,
                        const struct plan *plan)
{
    struct arena *arena = &record->arena;
    struct buffer files = {.arena = arena};
    each (mount, &plan->mounts) {
        if (mount->kind == MOUNT_PIN) {
            uint64_t *inode = arena_alloc(arena, sizeof *inode);
            *inode = look(root, mount->dest).inode;
            table_put(arena, &record->pins, arena_strdup(arena, mount->dest), inode);
        }
        if (mount->kind == MOUNT_FILE) {
            buffer_add_text(&files, mount->dest);
            buffer_add(&files, mount->data, mount->data_size);
        }
    }
    record->files = buffer_text(&files);
}

void guards_remember(struct guards *guards, const struct sandbox *sandbox, const struct plan *plan)
{
    take_record(&guards->standing, &(struct root){.top = sandbox->root}, plan);
}

static bool is_amiss(const struct guards *guards, const struct root *root,
                     const struct mount *mount)
{
    return mount->kind == MOUNT_PIN ? !has_pin(&guards->standing, &guards->wanted, mount->dest)
                                    : is_guard(mount) && is_missing(root, guards->sandbox->covers,
                                                                    mount, look(root, mount->dest));
}

/* Mending, in a helper that has joined the sandbox's user and mount namespaces. */

/* A read-only tmpfs of the sandbox's is written through a private, writable copy of its mount. */
static int open_for_writing(int dir)
{
    struct mount_attr writable = {.attr_clr = MOUNT_ATTR_RDONLY};
    scoped_fd copy = tree_clone(dir, "", MOUNT_WRITABLE);
    if (copy < 0 ||
        syscall(SYS_mount_setattr, copy, "", AT_EMPTY_PATH, &writable, sizeof writable) < 0)
        return -1;
    return fd_take(&copy);
}

static const char new_file[] = ".hutch-new";

static bool write_new_file(int dir, const struct mount *mount)
{
    scoped_fd file = open_direct(dir, new_file, O_WRONLY | O_CREAT | O_EXCL, 0644);
    return file >= 0 && write_all(file, mount->data, mount->data_size);
}

/* The folder of a generated file that lies on the root, which may have had no such file before. */
static int open_root_folder(const struct root *root, const char *path, int *writable)
{
    const char *relative = path_join(root->arena, ".", path + 1);
    *writable = open_for_writing(root->top);
    return *writable >= 0 && make_directories(*writable, relative, 0755)
               ? sys_openat2(*writable, relative, O_PATH, 0, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV)
               : -1;
}

/* Only where it lies on the root, or right in a read-only tmpfs: the rest is not hutch's alone. */
static bool renew_file(const struct root *root, const struct plan *plan, const struct mount *mount)
{
    const char *text = read_file(root->arena, root->top, mount->dest + 1, mount->data_size, NULL);
    if (text && same(text, mount->data))
        return true;

    const struct mount *below = plan_mount_at(plan, mount->dest);
    const char *folder = path_parent(root->arena, mount->dest);
    scoped_fd held = below ? dest_open(root, folder, false) : -1;
    struct found found = look_at(held);
    if (below &&
        (below->kind != MOUNT_TMPFS || !found.is_mount || !found.is_tmpfs || !found.is_read_only))
        return true;

    scoped_fd dir = below ? open_for_writing(held) : open_root_folder(root, folder, &held);
    return dir >= 0 && write_new_file(dir, mount) &&
           renameat(dir, new_file, dir, path_name(mount->dest)) == 0;
}

static bool cover_with_data(const struct root *root, const struct mount *mount)
{
    scoped_fd dest = dest_open(root, mount->dest, true);
    scoped_fd stash = dest_open(root, "/" STASH, false);
    int folder = stash < 0 ? root->top : stash;
    scoped_fd writable = dest < 0 ? -1 : open_for_writing(folder);
    if (writable < 0 || !write_new_file(writable, mount))
        return false;
    scoped_fd cover = tree_clone(folder, new_file, 0);
    bool covered = cover >= 0 && tree_attach(cover, dest, "");
    return unlinkat(writable, new_file, 0) == 0 && covered;
}

static bool restore(struct root *root, struct mount guard, struct error *error)
{
    if (guard.kind == MOUNT_DATA)
        return cover_with_data(root, &guard) || fail_errno(error, "guard %s", guard.dest);

    /* The host's files are out of reach here, so what has taken a --ro's place is frozen. */
    guard.kind = guard.kind == MOUNT_BIND ? MOUNT_FREEZE : guard.kind;
    guard.flags = (guard.flags | MOUNT_OPTIONAL) & ~(unsigned)MOUNT_SCRATCH;
    if (!root_apply(root, &guard, error))
        return false;
    while (root->to_seal.count)
        if (!tree_seal(root->to_seal.items[--root->to_seal.count]))
            return fail_errno(error, "make %s read-only", guard.dest);
    return true;
}

/* Init cannot do this: behind its Landlock fence the kernel allows no mounts. */
static bool mend(void *data, struct error *error)
{
    struct guards *guards = data;
    const struct sandbox *sandbox = guards->sandbox;
    const struct plan *plan = guards->plan;
    scoped_arena scratch = {0};
    struct root *root =
        &(struct root){.base = sandbox->root, .top = sandbox->root, .arena = &scratch};
    root->handles = &(struct sandbox){.covers = sandbox->covers};
    scoped_fd owner = ioctl(sandbox->mount_namespace, NS_GET_USERNS);
    if (owner < 0 || setns(owner, CLONE_NEWUSER) < 0 ||
        setns(sandbox->mount_namespace, CLONE_NEWNS) < 0 || setgid(plan->identity.gid) < 0 ||
        setuid(plan->identity.uid) < 0 || !helper_die_with_parent())
        return fail_errno(error, "enter the sandbox to renew its guards");
    umask(0);

    each (mount, &plan->mounts) {
        if (guards->has_new_files && mount->kind == MOUNT_FILE && !renew_file(root, plan, mount))
            return fail_errno(error, "renew %s", mount->dest);
        struct gaps *gaps = &guards->gaps;
        struct gap gap = {mount};
        if (gaps->count < COUNT(gaps->items) && guard_has_lapsed(sandbox, mount, &gap.age))
            gaps->items[gaps->count++] = gap;
        /* The host may replace the file once more, between its being opened and covered. */
        for (int attempt = 1; is_amiss(guards, root, mount) && !restore(root, *mount, error);
             attempt++)
            if (error->code != ENOENT || attempt == MAX_ATTEMPTS)
                return false;
    }
    return true;
}

static bool end_renewal(struct guards *guards, bool has_succeeded)
{
    arena_free(has_succeeded ? &guards->standing.arena : &guards->wanted.arena);
    if (has_succeeded)
        guards->standing = guards->wanted;
    guards->wanted = (struct guard_record){0};
    return has_succeeded;
}

bool guards_renew(struct guards *guards, const struct sandbox *sandbox, const struct plan *plan,
                  struct error *error)
{
    struct root root = {.top = sandbox->root};
    *guards = (struct guards){.standing = guards->standing, .sandbox = sandbox, plan};
    take_record(&guards->wanted, &root, plan);

    const char *files = guards->standing.files;
    bool amiss = guards->has_new_files = files && !same(guards->wanted.files, files);
    each (mount, &plan->mounts)
        amiss = amiss || is_amiss(guards, &root, mount);
    if (!amiss)
        return end_renewal(guards, true);

    const int fds[] = {sandbox->root, sandbox->covers, sandbox->mount_namespace};
    struct helper_task task = {"the renewal of the guards", mend,       guards,
                               sizeof guards->gaps,         .fds = fds, COUNT(fds)};
    task.deadline = clock_now() + 10 * SECOND;
    return helper_start(&guards->helper, &task, error) || end_renewal(guards, false);
}

bool guards_finish(struct guards *guards, struct error *error)
{
    return end_renewal(guards, helper_wait(&guards->helper, error));
}

void guards_close(struct guards *guards)
{
    helper_stop(&guards->helper);
    arena_free(&guards->standing.arena);
    arena_free(&guards->wanted.arena);
}
