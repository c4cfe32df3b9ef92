#include "store/draft/side.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

bool is_too_deep(const char *dir)
{
    return strlen(dir) >= LONGEST_PATH - NAME_MAX || path_depth(dir) >= DEEPEST_PATH;
}

bool side_open(struct side *side, int at, const char *path)
{
    *side = (struct side){open_direct(at, path, O_PATH | O_DIRECTORY, 0), -1};
    return side->root >= 0;
}

void side_close(struct side *side)
{
    fd_close(&side->root);
    fd_close(&side->dir);
    free(side->dir_path);
    side->dir_path = NULL;
}

int side_open_path(const struct side *side, const char *path, int flags)
{
    const char *slash = strlen(path) >= PATH_MAX ? memrchr(path, '/', PATH_MAX) : NULL;
    if (!slash)
        return open_beneath(side->root, *path ? path : ".", flags, 0);
    scoped_arena arena = {0};
    const char *start = arena_strndup(&arena, path, (size_t)(slash - path));
    scoped_fd dir = open_beneath(side->root, start, O_PATH | O_DIRECTORY, 0);
    return dir < 0 ? -1 : side_open_path(&(struct side){dir}, slash + 1, flags);
}

int side_parent(struct side *side, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash) {
        /* The caller may be about to replace the very directory that is open. */
        fd_close(&side->dir);
        return side->root;
    }
    size_t size = (size_t)(slash - path);
    if (side->dir < 0 || strncmp(side->dir_path, path, size) != 0 || side->dir_path[size]) {
        fd_close(&side->dir);
        free(side->dir_path);
        if ((side->dir_path = strndup(path, size)))
            side->dir = side_open_path(side, side->dir_path, O_PATH | O_DIRECTORY);
    }
    return side->dir;
}

static bool nothing_there(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

bool side_look(struct side *side, const char *path, struct stat *status)
{
    int parent = side_parent(side, path);
    if (parent >= 0 &&
        fstatat(parent, path_name(path), status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0)
        return true;
    *status = (struct stat){0};
    return nothing_there();
}

bool side_list(const struct side *side, struct arena *arena, const char *dir, string_list *names)
{
    if (is_too_deep(dir))
        return true;
    scoped_fd fd = side_open_path(side, dir, O_PATH | O_DIRECTORY);
    return (fd >= 0 && list_directory(arena, fd, ".", names)) || nothing_there();
}

unsigned long long side_size(struct side *side, const char *dir)
{
    scoped_arena arena = {0};
    string_list names = {0};
    unsigned long long size = 0;
    side_list(side, &arena, dir, &names);
    each (name, &names) {
        const char *path = path_join(&arena, dir, *name);
        struct stat status;
        side_look(side, path, &status);
        size += (unsigned long long)status.st_blocks * 512;
        if (S_ISDIR(status.st_mode))
            size += side_size(side, path);
    }
    return size;
}

/* A command can nest directories without end, so those below this depth are moved to the top. */
enum { DEEPEST_REMOVAL = 32 };

struct removal {
    int top;
    unsigned long lifted;
};

static int open_to_empty(int at, const char *name)
{
    scoped_fd dir = open_direct(at, name, O_PATH | O_DIRECTORY, 0);
    struct stat status;
    if (dir < 0 || fstat(dir, &status) < 0 ||
        ((status.st_mode & S_IRWXU) != S_IRWXU &&
         fchmodat(at, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM))
        return -1;
    return fd_take(&dir);
}

static bool lift(struct removal *removal, int at, const char *name)
{
    for (;;) {
        char place[32];
        snprintf(place, sizeof place, "lifted-%lu", removal->lifted++);
        if (renameat(at, name, removal->top, place) == 0)
            return true;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            return false;
    }
}

static bool unlink_quietly(int at, const char *name, int flags)
{
    return unlinkat(at, name, flags) == 0 || errno == ENOENT;
}

static bool empty_directory(struct removal *removal, int dir, int depth)
{
    scoped_arena arena = {0};
    string_list names = {0};
    if (!list_directory(&arena, dir, ".", &names))
        return false;
    each (name, &names) {
        if (unlink_quietly(dir, *name, 0))
            continue;
        scoped_fd inner = errno == EISDIR ? open_to_empty(dir, *name) : -1;
        if (inner < 0)
            return false;
        if (depth == DEEPEST_REMOVAL ? !lift(removal, dir, *name)
                                     : !empty_directory(removal, inner, depth + 1) ||
                                           !unlink_quietly(dir, *name, AT_REMOVEDIR))
            return false;
    }
    return true;
}

bool remove_all(int at, const char *name)
{
    if (unlink_quietly(at, name, 0))
        return true;
    scoped_fd top = errno == EISDIR ? open_to_empty(at, name) : -1;
    if (top < 0)
        return false;

    struct removal removal = {.top = top};
    unsigned long before;
    do {
        before = removal.lifted;
        if (!empty_directory(&removal, top, 0))
            return false;
    } while (removal.lifted != before);
    return unlink_quietly(at, name, AT_REMOVEDIR);
}

int path_order(const char *left, const char *right)
{
    while (*left && *left == *right)
        left++, right++;
    if (*left && *right && (*left == '/' || *right == '/'))
        return *left == '/' ? -1 : 1;
    return (unsigned char)*left - (unsigned char)*right;
}

static int by_name(const void *left, const void *right)
{
    return path_order(*(const char *const *)left, *(const char *const *)right);
}

void sort_names(string_list *names)
{
    if (names->count < 2)
        return;
    qsort(names->items, names->count, sizeof *names->items, by_name);
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++)
        if (!same(names->items[i], names->items[kept - 1]))
            names->items[kept++] = names->items[i];
    names->count = kept;
}

bool lies_in(const char *path, const char *dir)
{
    return !*dir || path_within(path, dir);
}
