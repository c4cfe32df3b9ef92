#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

enum { MAX_LINKS = 40 }; /* the kernel's own limit */

/* Moves on by the first name of `walk->rest`. False, with errno set, if it cannot. */
static bool step(struct arena *arena, int root, struct walk *walk, bool follow_last)
{
    const char *after = strchrnul(walk->rest, '/');
    const char *name = arena_strndup(arena, walk->rest, (size_t)(after - walk->rest));
    if (same(name, ".")) {
        walk->rest = after;
        return true;
    }
    errno = ENOTDIR;
    if (walk->type != S_IFDIR)
        return false;
    if (same(name, "..")) {
        *list_push(arena, &walk->left) = walk->reached;
        walk->reached = path_parent(arena, walk->reached);
        walk->rest = after;
        return true;
    }

    bool on_host = root == AT_FDCWD;
    const char *next = path_join(arena, walk->reached, name), *from_dir = on_host ? next : "";
    scoped_fd dir = on_host ? AT_FDCWD : open_beneath(root, next + 1, O_PATH | O_NOFOLLOW, 0);
    struct stat status;
    if (dir == -1 || fstatat(dir, from_dir, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return false;
    if (!S_ISLNK(status.st_mode) || (!*after && !follow_last)) {
        walk->reached = next;
        walk->type = status.st_mode & S_IFMT;
        walk->rest = after;
        return true;
    }

    *list_push(arena, &walk->links) = next;
    errno = ELOOP;
    const char *target = walk->links.count > MAX_LINKS ? NULL : read_link(arena, dir, from_dir);
    if (!target)
        return false;
    walk->reached = target[0] == '/' ? "/" : walk->reached;
    walk->rest = arena_printf(arena, "%s%s", target, after);
    return true;
}

static struct walk walk_from(struct arena *arena, int root, const char *base, const char *path,
                             bool follow_last)
{
    struct walk walk = {.type = S_IFDIR, .reached = path[0] == '/' ? "/" : base, .rest = path};
    while (*(walk.rest += strspn(walk.rest, "/"))) {
        if (!step(arena, root, &walk, follow_last)) {
            walk.error = errno;
            walk.type = 0;
            walk.path = path_clean(arena, path_join(arena, walk.reached, walk.rest));
            return walk;
        }
    }
    walk.path = walk.reached;
    return walk;
}

struct walk walk_path(struct arena *arena, const char *base, const char *path)
{
    return walk_from(arena, AT_FDCWD, base, path, true);
}

struct walk walk_in_root(struct arena *arena, int root, const char *path, bool follow_last)
{
    return walk_from(arena, root, "/", path, follow_last);
}
