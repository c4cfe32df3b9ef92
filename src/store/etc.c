#include "store/etc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "store/draft/side.h"
#include "store/store.h"

enum { MAX_FOLDERS = 8 };

/* NULL if the plan's /etc has something that no prepared one has a place for, such as a guard. */
static const char *folder_for(const struct plan *plan, struct arena *arena)
{
    uint64_t digest = digest_text(plan->etc_digest, "format 1");
    each (mount, &plan->mounts) {
        if (!path_within(mount->dest, "/etc"))
            continue;
        bool is_prepared = mount->flags & MOUNT_PREPARED;
        if (!is_prepared && !mount->system_type && mount->kind != MOUNT_FILE)
            return NULL;
        digest = digest_text(digest ^ mount->kind ^ mount->system_type, mount->dest);
        digest = digest_text(digest, is_prepared ? mount->source ?: mount->data : "");
    }
    return arena_printf(arena, "%s/etc/%016" PRIx64, plan->caller.state_dir, digest);
}

/* Nothing here is synced to the disk, so what was written before this boot may be incomplete. */
static bool is_sound(int folder)
{
    struct stat status;
    struct timespec up;
    clock_gettime(CLOCK_BOOTTIME, &up);
    return fstat(folder, &status) == 0 && status.st_nlink && status.st_uid == geteuid() &&
           status.st_ctime >= time(NULL) - up.tv_sec - 1 && status.st_mtime == 1;
}

static int open_locked(const char *folder, int kind)
{
    scoped_fd fd = open_direct(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0);
    return fd >= 0 && flock(fd, kind | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

static bool write_entry(struct arena *arena, const struct mount *mount, const char *path)
{
    if (mount->system_type == S_IFDIR)
        return make_directories(AT_FDCWD, path, 0755);
    if (!make_directories(AT_FDCWD, path_parent(arena, path), 0755))
        return false;
    if (mount->kind == MOUNT_SYMLINK)
        return symlink(mount->source, path) == 0;

    size_t size = mount->flags & MOUNT_PREPARED ? mount->data_size : 0;
    const char *bytes = mount->data ?: "";
    if (mount->flags & MOUNT_PREPARED && mount->source)
        bytes = read_file(arena, AT_FDCWD, mount->source, MAX_PREPARED_SIZE, &size);
    scoped_fd fd = open_direct(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    return bytes && fd >= 0 && write_all(fd, bytes, size);
}

/* The time of modification that it gets shows later that no name has been added or removed. */
static bool write_folder(const struct plan *plan, struct arena *arena, const char *folder)
{
    mode_t callers_mask = umask(0);
    bool made = mkdir(folder, 0755) == 0;
    each (mount, &plan->mounts) {
        const char *name = path_below(mount->dest, "/etc");
        made = made && (!name || write_entry(arena, mount, path_join(arena, folder, name)));
    }
    umask(callers_mask);
    return made && utimensat(AT_FDCWD, folder, (struct timespec[]){{1}, {1}}, 0) == 0;
}

/* Over a network the folder would be slower than the mounts. */
static bool is_local_and_ours(struct arena *arena, const char *path)
{
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                     ZFS_MAGIC};
    const char *base = store_own_base(arena, path);
    struct statfs system;
    if (base && statfs(base, &system) == 0)
        for (size_t i = 0; i < COUNT(types); i++)
            if ((uint32_t)system.f_type == types[i])
                return true;
    return false;
}

/* It is marked as unsound first, so that no run takes a folder that is half gone. */
static void remove_if_unused(const char *folder)
{
    scoped_fd lock = open_locked(folder, LOCK_EX);
    if (lock >= 0 && futimens(lock, NULL) == 0)
        remove_all(AT_FDCWD, folder);
}

/* There is one writer at a time. One that was killed may have left "new" behind. */
static void add_folder(const struct plan *plan, const char *folder)
{
    scoped_arena arena = {0};
    const char *store = path_parent(&arena, folder), *new = path_join(&arena, store, "new");
    scoped_fd lock = is_local_and_ours(&arena, store) && make_directories(AT_FDCWD, store, 0700)
                         ? open_locked(store, LOCK_EX)
                         : -1;
    string_list names = {0};
    if (lock < 0 || !list_directory(&arena, lock, ".", &names))
        return;
    each (name, &names)
        if (names.count >= MAX_FOLDERS || same(*name, path_name(folder)))
            remove_if_unused(path_join(&arena, store, *name));
    if (!remove_all(lock, "new") || !write_folder(plan, &arena, new) || rename(new, folder) < 0)
        remove_all(lock, "new");
}

string_list etc_recall_names(const struct plan *plan, struct arena *arena, const char *version)
{
    const char *link = path_join(arena, plan->caller.state_dir, "etc-names");
    string_list names = text_split(arena, read_link(arena, AT_FDCWD, link) ?: "", "/");
    return names.count && same(names.items[0], version) ? names : (string_list){0};
}

static bool store_names(const struct plan *plan, struct arena *arena)
{
    const char *link = path_join(arena, plan->caller.state_dir, "etc-names");
    return is_local_and_ours(arena, plan->caller.state_dir) &&
           (unlink(link) == 0 || errno == ENOENT) && symlink(plan->etc_names, link) == 0;
}

const char *etc_prepare(const struct plan *plan, struct arena *arena, int *lock)
{
    if (plan->etc_names)
        store_names(plan, arena);
    /* A sandbox for many jobs gains little, and its generated files may have to change. */
    const char *folder = plan->argv.count && !list_has(&plan->own_folders, plan->caller.state_dir)
                             ? folder_for(plan, arena)
                             : NULL;
    if (!folder || ((*lock = open_locked(folder, LOCK_SH)) >= 0 && is_sound(*lock)))
        return folder;
    fd_close(lock);
    add_folder(plan, folder);
    return NULL;
}
