#include "workspace/links/copy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"

/* Every install changes one of these, if it does not change the folder itself. */
static const char witness_names[] =
    ".pnpm .modules.yaml .yarn-state.yml .bun site-packages conda-meta pack";
enum { DEEPEST_WITNESS = 3 };

struct scanner {
    struct scan *scan;
    const struct plan *plan;
    struct arena *arena;
    const char *top;
    struct witness oldest;
    struct table by_inode; /* how many of its names have not been seen, as an nlink_t */
    void (*look)(struct scanner *scanner, int dir, const char *path, const struct dirent64 *entry);
};

static const char *inode_key(char key[static 24], uint64_t inode)
{
    snprintf(key, 24, "%" PRIu64, inode);
    return key;
}

/* The command can change the mode of a file that it owns, and then write to it. */
static bool is_changeable(const struct scanner *scanner, const struct stat *status)
{
    return status->st_uid == scanner->plan->identity.host_uid ||
           status->st_mode & (S_IWGRP | S_IWOTH);
}

static bool is_a_witness(const struct scanner *scanner, const char *folder, const char *name)
{
    /* A second package of one scope changes only node_modules/@scope. */
    if (name[0] == '@')
        return same(folder, scanner->top);
    return is_one_of(name, witness_names) &&
           path_depth(folder) < path_depth(scanner->top) + DEEPEST_WITNESS;
}

static void look_for_link(struct scanner *scanner, int dir, const char *folder,
                          const struct dirent64 *entry)
{
    struct arena *arena = scanner->arena;
    struct stat status;
    bool is_witness = is_a_witness(scanner, folder, entry->d_name);
    if ((entry->d_type != DT_REG && !is_witness) ||
        fstatat(dir, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;

    struct stamp stamp = stamp_of(&status);
    if (is_witness)
        *list_push(arena, &scanner->scan->witnesses) =
            (struct witness){path_join(arena, folder, entry->d_name), stamp};
    /* A clone or a `cp -l` of this project changes no folder here, but the ctime of each file. */
    else if (!scanner->oldest.path || stamp.changed < scanner->oldest.stamp.changed)
        scanner->oldest = (struct witness){path_join(arena, folder, entry->d_name), stamp};
    if (!S_ISREG(status.st_mode) || status.st_nlink == 1 || !is_changeable(scanner, &status))
        return;

    char key[24];
    nlink_t *unseen = table_get(&scanner->by_inode, inode_key(key, status.st_ino));
    if (!unseen) {
        unseen = arena_alloc(arena, sizeof *unseen);
        *unseen = status.st_nlink;
        table_put(arena, &scanner->by_inode, arena_strdup(arena, key), unseen);
    }
    --*unseen;
    *list_push(arena, &scanner->scan->linked) =
        (struct linked_file){path_join(arena, folder, entry->d_name), stamp.size, unseen};
}

static void look_for_other_name(struct scanner *scanner, int dir, const char *folder,
                                const struct dirent64 *entry)
{
    char key[24];
    nlink_t *unseen = table_get(&scanner->by_inode, inode_key(key, entry->d_ino));
    struct stat here, there;
    if (unseen && *unseen && !path_within(folder, scanner->top) && fstat(dir, &here) == 0 &&
        stat(scanner->top, &there) == 0 && here.st_dev == there.st_dev)
        --*unseen;
}

/* A folder that is closed, or too deep to name, is none that a package manager has filled. */
static bool walk(struct scanner *scanner, const char *top, const char *skipped, struct error *error)
{
    string_list pending = {0};
    *list_push(scanner->arena, &pending) = top;
    while (pending.count) {
        const char *path = pending.items[--pending.count];
        scoped_folder folder;
        folder_open(&folder, AT_FDCWD, path);
        for (const struct dirent64 *entry; (entry = folder_next(&folder));) {
            scanner->look(scanner, folder.fd, path, entry);
            if (entry->d_type == DT_DIR && !is_one_of(entry->d_name, skipped))
                *list_push(scanner->arena, &pending) =
                    path_join(scanner->arena, path, entry->d_name);
        }
        if (folder.failed && !errno_describes_path(errno) && errno != ENAMETOOLONG)
            return fail_errno(error, "search %s for hard links", path);
    }
    return true;
}

bool scan_folder(struct scan *scan, const struct plan *plan, const char *folder,
                 struct arena *arena, struct error *error)
{
    struct scanner scanner = {scan, plan, arena, folder, .look = look_for_link};
    *scan = (struct scan){0};
    *list_push(arena, &scan->witnesses) = (struct witness){folder, stamp_at(AT_FDCWD, folder)};
    if (!walk(&scanner, folder, ".git", error))
        return false;
    if (scanner.oldest.path)
        *list_push(arena, &scan->witnesses) = scanner.oldest;

    /* pnpm links a "file:" dependency to its source, so that an edit there takes effect here. */
    bool has_local_package = false;
    each (file, &scan->linked)
        has_local_package = has_local_package || strstr(file->path, "file+");
    scanner.look = look_for_other_name;
    if (has_local_package && plan->workspace &&
        !walk(&scanner, plan->workspace, ".git node_modules", error))
        return false;

    size_t kept = 0;
    each (file, &scan->linked)
        if (*file->unseen_names)
            scan->linked.items[kept++] = *file;
    scan->linked.count = kept;
    return true;
}

static bool copy_content(int from, int to)
{
    enum { CHUNK = 1 << 30 };
    ssize_t moved;
    /* The first call shares the blocks, where the file system can. */
    while ((moved = copy_file_range(from, NULL, to, NULL, CHUNK, 0)) > 0 ||
           (moved < 0 && (moved = sendfile(to, from, NULL, CHUNK)) > 0))
        continue;
    return moved == 0;
}

/* Git has no other way to get an object back, so that one is on disk before it takes the name. */
static bool fill_copy(int copy, int original, const struct stat *status, const char *path)
{
    return copy_content(original, copy) &&
           (fchown(copy, status->st_uid, status->st_gid) == 0 || errno == EPERM) &&
           fchmod(copy, status->st_mode & 0777) == 0 &&
           futimens(copy, (struct timespec[]){status->st_atim, status->st_mtim}) == 0 &&
           (!strstr(path, "/objects/") || fsync(copy) == 0);
}

/* Not by its ctime, which also changes when another project replaces its own link. */
static bool is_as_it_was(int dir, const char *name, const struct stat *before)
{
    struct stat now;
    return fstatat(dir, name, &now, AT_SYMLINK_NOFOLLOW) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size &&
           nanoseconds_of(now.st_mtim) == nanoseconds_of(before->st_mtim);
}

bool replace_with_copy(struct arena *arena, const char *path)
{
    const char *name = path_name(path);
    scoped_fd dir = open_direct(AT_FDCWD, path_parent(arena, path), O_PATH | O_DIRECTORY, 0);
    scoped_fd original = dir < 0 ? -1 : open_beneath(dir, name, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;
    if (original < 0 || fstat(original, &status) < 0)
        return errno == ENOENT;
    if (!S_ISREG(status.st_mode))
        return true;

    /* Where it can, the copy has no name until it is whole, so a kill leaves nothing behind. */
    const char *temporary = arena_printf(arena, ".hutch-%d-%" PRId64, getpid(), clock_now());
    scoped_fd copy = openat(dir, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    const char *nameless = copy < 0 ? NULL : arena_printf(arena, "/proc/self/fd/%d", copy);
    if (!nameless && (copy = open_beneath(dir, temporary, O_WRONLY | O_CREAT | O_EXCL, 0600)) < 0)
        return false;
    bool is_whole =
        fill_copy(copy, original, &status, path) &&
        (!nameless || linkat(AT_FDCWD, nameless, dir, temporary, AT_SYMLINK_FOLLOW) == 0);
    bool has_changed = is_whole && !is_as_it_was(dir, name, &status);
    if (is_whole && !has_changed && renameat(dir, temporary, dir, name) == 0)
        return true;
    int cause = errno;
    unlinkat(dir, temporary, 0);
    errno = cause;
    return has_changed;
}
