#include "store/root.h"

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

enum { MAX_FOLDERS = 32 };

struct entry {
    const char *path;
    mode_t type;
    const struct mount *content; /* NULL for a mount point or a folder */
};
typedef LIST(struct entry) entry_list;

/* What a mount needs on the root, or 0 if that cannot be prepared. */
static mode_t entry_type(const struct mount *mount)
{
    struct stat source;
    switch (mount->kind) {
    case MOUNT_BIND:
        if (mount->system_type || stat(mount->source, &source) < 0)
            return mount->system_type;
        return S_ISDIR(source.st_mode) ? S_IFDIR : S_IFREG;
    case MOUNT_TMPFS:
    case MOUNT_PROC:
    case MOUNT_KERNEL:
    case MOUNT_OVERLAY:
    case MOUNT_DIRECTORY:
        return S_IFDIR;
    case MOUNT_DATA:
    case MOUNT_FILE:
        return S_IFREG;
    case MOUNT_SYMLINK:
        return S_IFLNK;
    case MOUNT_CHMOD:
    case MOUNT_SEAL:
    case MOUNT_FREEZE:
    case MOUNT_THAW:
    case MOUNT_HIDE:
    case MOUNT_PIN:
        break;
    }
    return 0;
}

/*
 * An image has to have a prepared root, whose folders keep the image's links out of the way to each
 * mount point. The sandbox can write there, and so makes the rest itself.
 */
static void add_for_image(const struct mount *mount, struct arena *arena, entry_list *entries)
{
    struct entry *last = &entries->items[entries->count - 1];
    if (mount->has_plain_way && mount->kind == MOUNT_BIND)
        *list_push(arena, entries) = (struct entry){mount->dest, S_IFDIR};
    else if (mount->kind == MOUNT_FILE && last->type == S_IFREG && same(last->path, mount->dest))
        last->content = mount;
}

static bool list_entries(const struct plan *plan, bool shows_cgroup, struct arena *arena,
                         entry_list *entries)
{
    if (shows_cgroup)
        *list_push(arena, entries) = (struct entry){CGROUP_PATH, S_IFDIR};
    *list_push(arena, entries) = (struct entry){STASH_PATH, S_IFDIR};
    each (mount, &plan->mounts) {
        bool is_on_root = !mount->below || mount->below->flags & MOUNT_PREPARED;
        if (!is_on_root || mount->kind == MOUNT_SEAL)
            continue;
        mode_t type = entry_type(mount);
        if (type && mount->has_plain_way && mount->dest[1])
            *list_push(arena, entries) =
                (struct entry){mount->dest, type, mount_is_prepared(mount) ? mount : NULL};
        else if (plan->image)
            add_for_image(mount, arena, entries);
        else
            return false;
    }
    return true;
}

static const char *folder_for(const struct plan *plan, const entry_list *entries,
                              struct arena *arena)
{
    uint64_t digest = digest_text(plan->etc_digest, "format 1");
    each (entry, entries) {
        const struct mount *content = entry->content;
        digest = digest_text(digest ^ entry->type, entry->path);
        if (content)
            digest = digest_text(digest ^ content->kind, content->source ?: content->data ?: "");
    }
    return arena_printf(arena, "%s/roots/%016" PRIx64, plan->caller.state_dir, digest);
}

/* Nothing here is synced to the disk, so what was written before this boot may be incomplete. */
static bool is_sound(int folder, const char *name)
{
    struct stat status;
    struct timespec up;
    clock_gettime(CLOCK_BOOTTIME, &up);
    return fstatat(folder, name, &status, 0) == 0 && status.st_nlink &&
           status.st_uid == geteuid() && status.st_ctime >= time(NULL) - up.tv_sec - 1 &&
           status.st_mtime == 1;
}

static int open_locked(const char *folder, int kind)
{
    scoped_fd fd = open_direct(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0);
    return fd >= 0 && flock(fd, kind | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

static bool write_entry(struct arena *arena, const struct entry *entry, const char *folder)
{
    const struct mount *content = entry->content;
    const char *path = path_join(arena, folder, entry->path + 1);
    if (entry->type == S_IFDIR)
        return make_directories(AT_FDCWD, path, 0755);
    if (!make_directories(AT_FDCWD, path_parent(arena, path), 0755))
        return false;
    if (!content)
        return mknod(path, S_IFREG | 0444, 0) == 0;
    if (entry->type == S_IFLNK)
        return symlink(content->source, path) == 0;

    size_t size = content->data_size;
    const char *bytes = content->source
                            ? read_file(arena, AT_FDCWD, content->source, MAX_PREPARED_SIZE, &size)
                            : content->data;
    scoped_fd fd = open_direct(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    return bytes && fd >= 0 && write_all(fd, bytes, size);
}

/* Their time of modification shows later, for it and its etc, that no name has been added or
 * removed. */
static bool write_folder(const entry_list *entries, struct arena *arena, const char *folder)
{
    mode_t callers_mask = umask(0);
    bool made = mkdir(folder, 0755) == 0;
    each (entry, entries)
        made = made && write_entry(arena, entry, folder);
    umask(callers_mask);
    const struct timespec mark[] = {{1}, {1}};
    return made && utimensat(AT_FDCWD, path_join(arena, folder, "etc"), mark, 0) == 0 &&
           utimensat(AT_FDCWD, folder, mark, 0) == 0;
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
static void add_folder(const entry_list *entries, const char *folder)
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
    if (!remove_all(lock, "new") || !write_folder(entries, &arena, new) || rename(new, folder) < 0)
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

const char *store_prepare_root(const struct plan *plan, bool shows_cgroup, struct arena *arena,
                               int *lock)
{
    if (plan->etc_names)
        store_names(plan, arena);
    entry_list entries = {0};
    /* A sandbox for many jobs gains little, and its generated files may have to change. */
    if (!plan->argv.count || plan->context->is_live ||
        list_has(&plan->own_folders, plan->caller.state_dir) ||
        !list_entries(plan, shows_cgroup, arena, &entries))
        return NULL;
    const char *folder = folder_for(plan, &entries, arena);
    if ((*lock = open_locked(folder, LOCK_SH)) >= 0 && is_sound(*lock, ".") &&
        is_sound(*lock, "etc"))
        return folder;
    fd_close(lock);
    add_folder(&entries, folder);
    return NULL;
}

bool store_write_root(const struct plan *plan, bool shows_cgroup, struct arena *arena,
                      const char *folder)
{
    entry_list entries = {0};
    return list_entries(plan, shows_cgroup, arena, &entries) &&
           write_folder(&entries, arena, folder);
}
