/* The names here are an image's, and the rights are the caller's. So no link is ever followed. */
#include "store/image/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/draft/side.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

/* One folder of the layer, and the same folder of the root. */
struct level {
    int from, to;
    const char *path;
    unsigned depth;
    struct layer_size *size;
};

static int open_folder(int dir, const char *name)
{
    return open_beneath(dir, name, O_RDONLY | O_DIRECTORY, 0);
}

static bool copy_times(int fd, const struct stat *status)
{
    return futimens(fd, (struct timespec[]){status->st_mtim, status->st_mtim}) == 0;
}

static bool copy_file(int from, const char *name, int to, const struct stat *status)
{
    scoped_fd source = open_beneath(from, name, O_RDONLY, 0);
    scoped_fd copy = source < 0 ? -1 : open_beneath(to, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    ssize_t sent = copy < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(copy, source, NULL, 1 << 30);
    return sent == 0 && fchmod(copy, layer_mode(status->st_mode)) == 0 && copy_times(copy, status);
}

/* A file can have only so many names, and busybox starts out with hundreds. */
static bool link_file(const struct level *level, const char *name, const struct stat *status)
{
    if (linkat(level->from, name, level->to, name, 0) == 0 ||
        (errno == EEXIST && remove_all(level->to, name) &&
         linkat(level->from, name, level->to, name, 0) == 0))
        return true;
    return errno == EMLINK && S_ISREG(status->st_mode) &&
           copy_file(level->from, name, level->to, status);
}

static int make_folder(int dir, const char *name)
{
    int folder = open_folder(dir, name);
    if (folder >= 0 || (errno != ENOENT && errno != ENOTDIR && errno != ELOOP))
        return folder;
    return (errno == ENOENT || unlinkat(dir, name, 0) == 0) && mkdirat(dir, name, 0700) == 0
               ? open_folder(dir, name)
               : -1;
}

/* A build's overlay marks a folder with an attribute, which a tar of the store would leave out. */
static bool spell_out_opaque(int folder)
{
    char value;
    return fgetxattr(folder, "user.overlay.opaque", &value, 1) != 1 || value != 'y' ||
           mknodat(folder, OPAQUE, S_IFREG | 0644, 0) == 0 || errno == EEXIST;
}

/* Whiteouts act on the lower layers alone, so they come before this layer's own entries. */
static bool apply_whiteouts(struct arena *arena, const struct level *level,
                            const string_list *names, struct error *error)
{
    string_list gone = {0};
    if (list_has(names, OPAQUE) && !list_directory(arena, level->to, ".", &gone))
        return fail_errno(error, "list %s", level->path);
    each (name, names) {
        const char *target = starts_with(*name, WHITEOUT) ? *name + strlen(WHITEOUT) : NULL;
        if (target && (!*target || same(target, ".") || same(target, "..")))
            return fail(error, "the whiteout %s names no entry of its folder",
                        path_join(arena, level->path, *name));
        if (target)
            *list_push(arena, &gone) = target;
    }
    each (name, &gone)
        if (!remove_all(level->to, *name))
            return fail_errno(error, "remove %s", path_join(arena, level->path, *name));
    return true;
}

static bool apply_folder(const struct level *level, struct error *error);

static bool apply_entry(struct arena *arena, const struct level *level, const char *name,
                        struct error *error)
{
    const char *path = path_join(arena, level->path, name);
    struct stat status;
    if (fstatat(level->from, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "look at %s", path);
    level->size->bytes += (uint64_t)status.st_blocks * 512;
    /* A device is an overlay's whiteout, and a socket is what a build's server has left. */
    if (S_ISCHR(status.st_mode) || S_ISSOCK(status.st_mode))
        return remove_all(level->to, name) || fail_errno(error, "remove %s", path);

    mode_t mode = layer_mode(status.st_mode);
    if (!S_ISLNK(status.st_mode) && mode != (status.st_mode & ~S_IFMT) &&
        fchmodat(level->from, name, mode, 0) < 0)
        return fail_errno(error, "set the mode of %s", path);
    if (!S_ISDIR(status.st_mode))
        return link_file(level, name, &status) || fail_errno(error, "link %s", path);

    if (level->depth == MAX_LAYER_DEPTH)
        return fail(error, "%.200s lies more than %d folders deep", path, MAX_LAYER_DEPTH);
    level->size->folder_bytes += (uint64_t)status.st_blocks * 512;
    scoped_fd from = open_folder(level->from, name);
    scoped_fd to = from < 0 ? -1 : make_folder(level->to, name);
    if (to < 0)
        return fail_errno(error, "create %s", path);
    return apply_folder(&(struct level){from, to, path, level->depth + 1, level->size}, error) &&
           ((fchmod(to, mode) == 0 && copy_times(to, &status)) ||
            fail_errno(error, "set the mode of %s", path));
}

static bool apply_folder(const struct level *level, struct error *error)
{
    scoped_arena arena = {0};
    string_list names = {0};
    if (!spell_out_opaque(level->from))
        return fail_errno(error, "mark %s as replaced", level->path);
    if (!list_directory(&arena, level->from, ".", &names))
        return fail_errno(error, "list %s", level->path);
    if (!apply_whiteouts(&arena, level, &names, error))
        return false;
    each (name, &names)
        if (!starts_with(*name, WHITEOUT) && !apply_entry(&arena, level, *name, error))
            return false;
    return true;
}

static bool link_within(int root, const char *path, const char *target, struct error *error)
{
    scoped_arena arena = {0};
    path = path_clean(&arena, path_join(&arena, "/", path));
    target = path_clean(&arena, path_join(&arena, "/", target));
    scoped_fd from = open_folder(root, arena_printf(&arena, ".%s", path_parent(&arena, target)));
    scoped_fd to =
        from < 0 ? -1 : open_folder(root, arena_printf(&arena, ".%s", path_parent(&arena, path)));
    return (to >= 0 && remove_all(to, path_name(path)) &&
            linkat(from, path_name(target), to, path_name(path), 0) == 0) ||
           fail_errno(error, "make %s a hard link to %s", path, target);
}

static bool apply_links(int layer, int root, struct error *error)
{
    scoped_arena arena = {0};
    size_t size;
    const char *links = read_file(&arena, layer, LAYER_LINKS, MAX_LAYER_LINKS_SIZE, &size);
    if (!links)
        return errno == ENOENT || fail_errno(error, "read the list of its hard links");
    for (const char *path = links, *target; path < links + size; path = strchr(target, '\0') + 1) {
        if ((target = strchr(path, '\0') + 1) >= links + size)
            return fail(error, "the list of its hard links is damaged");
        if (!link_within(root, path, target, error))
            return false;
    }
    return true;
}

bool layer_apply(const char *layer, int root, struct layer_size *size, struct error *error)
{
    scoped_fd folder = open_direct(AT_FDCWD, layer, O_PATH | O_DIRECTORY, 0);
    scoped_fd files = folder < 0 ? -1 : open_folder(folder, LAYER_FILES);
    if (files < 0)
        return fail_errno(error, "open %s", layer);
    return apply_folder(&(struct level){files, root, "/", 0, size}, error) &&
           apply_links(folder, root, error);
}
