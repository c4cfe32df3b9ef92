#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/kernel.h"
#include "base/text.h"

int open_direct(int dir, const char *path, int flags, mode_t mode)
{
    return sys_openat2(dir, path, flags, mode, RESOLVE_NO_SYMLINKS);
}

int open_beneath(int dir, const char *path, int flags, mode_t mode)
{
    return sys_openat2(dir, path, flags, mode, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
}

bool make_directories(int dir, const char *path, mode_t mode)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return true;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return false;

    scoped_arena arena = {0};
    return make_directories(dir, arena_strndup(&arena, path, (size_t)(slash - path)), mode) &&
           (mkdirat(dir, path, mode) == 0 || errno == EEXIST);
}

const char *read_link(struct arena *arena, int dir, const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir, path, target, sizeof target);
    if (size == sizeof target)
        errno = ENAMETOOLONG;
    return size < 0 || size == sizeof target ? NULL : arena_strndup(arena, target, (size_t)size);
}

const char *real_path(struct arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_strdup(arena, resolved) : NULL;
}

bool list_directory(struct arena *arena, int dir, const char *path, string_list *names)
{
    scoped_folder folder;
    folder_take(&folder, openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const struct dirent64 *entry; (entry = folder_next(&folder));)
        *list_push(arena, names) = arena_strdup(arena, entry->d_name);
    return !folder.failed;
}
