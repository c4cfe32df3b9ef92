#include "workspace/git/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/path.h"
#include "workspace/glob.h"

static bool has(struct arena *arena, const char *dir, const char *name)
{
    return may_exist(path_join(arena, dir, name));
}

bool is_git_folder(struct arena *arena, const char *path)
{
    return has(arena, path, "HEAD") && (has(arena, path, "commondir") ||
                                        (has(arena, path, "objects") && has(arena, path, "refs")));
}

const char *pointer_read(struct arena *arena, const char *path, const char *prefix)
{
    struct stamp stamp;
    const char *bytes = read_stamped(arena, path, 2 * PATH_MAX, &stamp);
    if (!bytes)
        return NULL;
    errno = EINVAL;
    return pointer_parse(arena, bytes, stamp.size, prefix);
}

const entry_list *repository_entries(struct arena *arena, struct repository *repository)
{
    struct index index = {.hash_size = repository->index.hash_size};
    if (!repository->all_entries.count && index_read(&index, arena, repository->dir))
        repository->all_entries = index.entries;
    return &repository->all_entries;
}

static int64_t nanoseconds(struct statx_timestamp time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

/*
 * Whether git made this entry from the very file that is at `path` now. A sandbox can choose
 * neither an inode's number nor its ctime or birth time. An edit changes the ctime, so an edited
 * file counts if it has the entry's number and is older than the entry.
 */
static bool was_recorded_from(const struct index_entry *entry, const char *path)
{
    struct statx file;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &file) < 0 ||
        (uint32_t)file.stx_ino != entry->inode || file.stx_nlink != 1)
        return false;
    if (nanoseconds(file.stx_ctime) == entry->changed)
        return true;
    return file.stx_mask & STATX_BTIME && nanoseconds(file.stx_btime) <= entry->changed &&
           (uint32_t)makedev(file.stx_dev_major, file.stx_dev_minor) == entry->device;
}

static bool index_describes_top(struct arena *arena, struct repository *repository)
{
    enum { ENTRIES_TRIED = 10000 };
    const entry_list *entries = repository_entries(arena, repository);
    for (size_t i = 0; i < entries->count && i < ENTRIES_TRIED; i++) {
        /* Through a link, a sandbox could offer the files of the repository's real work tree. */
        const char *path = path_join(arena, repository->top, entries->items[i].path);
        const char *dir = path_parent(arena, path), *real;
        if (was_recorded_from(&entries->items[i], path) && (real = real_path(arena, dir)) &&
            same(real, dir))
            return true;
    }
    return false;
}

static bool leads_to(struct arena *arena, const char *base, const char *path, const char *wanted)
{
    const char *real = real_path(arena, path_join(arena, base, path));
    return real && same(real, wanted);
}

/* A sandbox can move the files of its work tree into a folder of it, and add a .git there. */
static bool is_claimed_above(struct arena *arena, const struct repository *repository)
{
    for (const char *above = repository->top; !same(above, "/");) {
        above = path_parent(arena, above);
        const char *named = pointer_read(arena, path_join(arena, above, ".git"), "gitdir: ");
        if (leads_to(arena, above, named ? named : ".git", repository->dir))
            return true;
    }
    return false;
}

bool repository_points_back(struct arena *arena, struct repository *repository)
{
    const char *dir = repository->dir;
    if (!same(dir, repository->common)) {
        const char *file = pointer_read(arena, path_join(arena, dir, "gitdir"), "");
        return file && same(path_name(file), ".git") && is_git_folder(arena, repository->common) &&
               leads_to(arena, dir, path_parent(arena, path_join(arena, dir, file)),
                        repository->top);
    }
    if (!is_git_folder(arena, dir))
        return false;
    const char *tree = gitconfig_value(&repository->settings.active, "core.worktree");
    return tree ? leads_to(arena, dir, tree, repository->top)
                : !is_claimed_above(arena, repository) && index_describes_top(arena, repository);
}

bool entry_matches(const struct index_entry *entry, size_t hash_size, const char *path)
{
    enum { LARGEST_COMPARED = 1 << 20 };
    scoped_arena scratch = {0};
    struct stamp stamp;
    char *bytes = read_stamped(&scratch, path, LARGEST_COMPARED, &stamp);
    if (!bytes)
        return false;

    unsigned char hash[sizeof entry->hash] = {0};
    blob_hash(bytes, stamp.size, hash_size, hash);
    if (memcmp(hash, entry->hash, sizeof hash) != 0) {
        /* Git may have checked the file out with CRLF. */
        size_t size = 0;
        for (size_t i = 0; i < stamp.size; i++)
            if (bytes[i] != '\r' || bytes[i + 1] != '\n')
                bytes[size++] = bytes[i];
        blob_hash(bytes, size, hash_size, hash);
    }
    explicit_bzero(bytes, stamp.size); /* the sandbox's init is a copy of this process */
    return memcmp(hash, entry->hash, sizeof hash) == 0;
}

bool repository_nested(struct arena *arena, const char *top, const entry_list *entries,
                       string_list *nested, struct error *error)
{
    struct matches found = {0};
    each (entry, entries) {
        const char *path = path_clean(arena, path_join(arena, top, entry->path));
        if (entry->kind == ENTRY_GITLINK)
            *list_push(arena, nested) = path;
        /* What a sparse index leaves out is in git's objects, which hutch does not read. */
        if (entry->kind == ENTRY_FOLDER && has(arena, path, "") &&
            !glob_search(arena, path, "**/.git", &found, error))
            return false;
    }
    each (path, &found.paths)
        *list_push(arena, nested) = path_parent(arena, *path);
    each (path, &found.closed)
        *list_push(arena, nested) = *path;
    return true;
}

link_list links_in_data(struct arena *arena, const char *top)
{
    /* The other folders are guarded, or not git's own. */
    static const char written[] =
        "logs refs reftable rebase-merge rebase-apply sequencer rr-cache info objects lfs";
    link_list links = {0};
    string_list pending = {0};
    *list_push(arena, &pending) = top;
    while (pending.count) {
        const char *dir = pending.items[--pending.count];
        /* Objects get fresh names, so the folders 00 to ff need no search. */
        bool has_objects = is_one_of(path_below(dir, top), "objects lfs/objects");
        scoped_folder folder;
        folder_open(&folder, AT_FDCWD, dir);
        for (const struct dirent64 *entry; (entry = folder_next(&folder));) {
            const char *name = entry->d_name;
            const char *target = entry->d_type == DT_LNK ? read_link(arena, folder.fd, name) : NULL;
            if (target)
                *list_push(arena, &links) = (struct link){path_join(arena, dir, name), target};
            if (entry->d_type == DT_DIR && (dir != top || is_one_of(name, written)) &&
                !(has_objects && strlen(name) == 2))
                *list_push(arena, &pending) = path_join(arena, dir, name);
        }
        if (folder.failed && errno != ENOENT)
            *list_push(arena, &links) = (struct link){dir};
    }
    return links;
}
