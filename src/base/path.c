#include "base/path.h"

#include "base/text.h"

const char *path_join(struct arena *arena, const char *dir, const char *name)
{
    if (name[0] == '/')
        return name;
    if (!name[0])
        return dir;

    char *path = arena_alloc(arena, strlen(dir) + strlen(name) + sizeof "/");
    char *end = stpcpy(path, dir);
    if (end > path && end[-1] != '/')
        *end++ = '/';
    stpcpy(end, name);
    return path;
}

const char *path_clean(struct arena *arena, const char *path)
{
    char *clean = arena_alloc(arena, strlen(path) + sizeof "/");
    size_t size = 0;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length == 2 && starts_with(path, "..")) {
            while (size && clean[--size] != '/')
                continue;
        } else if (length != 1 || *path != '.') {
            clean[size++] = '/';
            memcpy(clean + size, path, length);
            size += length;
        }
        path += length;
    }
    clean[size] = '\0';
    return size ? clean : "/";
}

const char *path_below(const char *path, const char *dir)
{
    /* By hand: plans compare many paths, and most differ within a few bytes. */
    dir += dir[0] == '/' && !dir[1];
    for (; *dir; dir++, path++)
        if (*path != *dir)
            return NULL;
    return *path == '/' ? path + 1 : *path ? NULL : path;
}

bool path_matches(const char *path, const char *words)
{
    for (size_t size; (size = strcspn(words, " ")); words += size + (words[size] == ' ')) {
        size_t end = size - (words[size - 1] == '/');
        if (strncmp(path, words, end) == 0 && (!path[end] || (end < size && path[end] == '/')))
            return true;
    }
    return false;
}

const char *path_parent(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? arena_strndup(arena, path, (size_t)(slash - path)) : "/";
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t path_depth(const char *path)
{
    size_t depth = 0;
    for (; *path; path++)
        depth += path[0] == '/' && path[1];
    return depth;
}
