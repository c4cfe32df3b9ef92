/* Host paths, resolved without trusting what an earlier run may have left behind. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

/* What to do about a link that lies in a writable place. */
enum trust { FOLLOW_NONE, FOLLOW_WITHIN, FOLLOW_ALL };

struct walk {
    struct planner *planner;
    enum trust trust;
    string_list *links;
    int links_left;
};

bool is_tainted(const struct planner *planner, const char *path)
{
    each (place, &planner->writable)
        if (path_within(path, *place))
            return true;
    return false;
}

static bool may_follow(const struct walk *walk, const char *link, const char *target)
{
    each (place, &walk->planner->writable)
        if (walk->trust != FOLLOW_ALL && path_within(link, *place) &&
            (walk->trust == FOLLOW_NONE || !target || !path_within(target, *place)))
            return false;
    return true;
}

static const char *walk_from(struct walk *walk, const char *at, const char *path);

static const char *follow(struct walk *walk, const char *link, const char *text)
{
    struct planner *planner = walk->planner;
    if (--walk->links_left < 0) {
        errno = ELOOP;
        fail_errno(planner->error, "follow %s", link);
        return NULL;
    }
    if (walk->links)
        *list_push(planner->arena, walk->links) = link;

    const char *target = walk_from(walk, path_parent(planner->arena, link), text);
    if (may_follow(walk, link, target))
        return target;
    fail(planner->error,
         "%s is a symbolic link to %s, in a place where a sandbox could have put it; "
         "if you trust it, name its target instead",
         link, text);
    planner->error->code = ELOOP;
    return NULL;
}

static const char *walk_from(struct walk *walk, const char *at, const char *path)
{
    struct arena *arena = walk->planner->arena;
    string_list names = text_split(arena, path, "/");
    at = path[0] == '/' ? "/" : at;
    each (name, &names) {
        at = path_clean(arena, path_join(arena, at, *name));
        const char *text = read_link(arena, AT_FDCWD, at);
        if (text && !(at = follow(walk, at, text)))
            return NULL;
        if (!text && errno != EINVAL && walk->trust != FOLLOW_ALL) {
            fail_errno(walk->planner->error, "find %s", at);
            return NULL;
        }
    }
    return at;
}

static const char *resolve_with(struct planner *planner, const char *path, enum trust trust,
                                struct stat *status, string_list *links)
{
    enum { MAX_LINKS = 40 };
    path = path_join(planner->arena, planner->plan->caller.cwd, path);

    /* Most paths have no link in them, and one call proves it. */
    scoped_fd fd = open_direct(AT_FDCWD, path, O_PATH, 0);
    if (fd >= 0 || errno == ENOENT) {
        path = path_clean(planner->arena, path);
    } else {
        struct walk walk = {planner, trust, links, MAX_LINKS};
        if (!(path = walk_from(&walk, "/", path)))
            return NULL;
        fd = open_direct(AT_FDCWD, path, O_PATH, 0);
    }
    if (trust == FOLLOW_ALL || (fd >= 0 && (!status || fstat(fd, status) == 0)))
        return path;
    fail_errno(planner->error, "find %s", path);
    return NULL;
}

const char *resolve(struct planner *planner, const char *path, struct stat *status)
{
    return resolve_with(planner, path, FOLLOW_WITHIN, status, NULL);
}

const char *resolve_strictly(struct planner *planner, const char *path, struct stat *status,
                             string_list *links)
{
    return resolve_with(planner, path, FOLLOW_NONE, status, links);
}

const char *resolve_loosely(struct planner *planner, const char *path, string_list *links)
{
    const char *resolved = resolve_with(planner, path, FOLLOW_ALL, NULL, links);
    return resolved ? resolved
                    : path_clean(planner->arena,
                                 path_join(planner->arena, planner->plan->caller.cwd, path));
}
