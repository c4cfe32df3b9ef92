/* Host paths, resolved without trusting what an earlier run may have left behind. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/walk.h"
#include "plan/builder.h"

/* What to do about a tainted link. */
enum trust { FOLLOW_NONE, FOLLOW_WITHIN, FOLLOW_ALL };

void taint(struct planner *planner, const char *folder)
{
    index_mark(planner->arena, &planner->index, folder, MARK_TAINTED);
}

bool is_tainted(const struct planner *planner, const char *path)
{
    return marked_above(&planner->index, path, MARK_TAINTED);
}

static bool may_follow(const struct planner *planner, const char *link, enum trust trust)
{
    const char *folder = marked_above(&planner->index, link, MARK_TAINTED);
    if (!folder || trust != FOLLOW_WITHIN)
        return !folder || trust == FOLLOW_ALL;
    struct walk to = walk_path(planner->arena, path_parent(planner->arena, link), path_name(link));
    return to.type && path_within(to.path, folder);
}

static const char *follow_links(struct planner *planner, const char *path, enum trust trust,
                                string_list *links)
{
    struct walk walk = walk_path(planner->arena, "/", path);
    each (link, &walk.links) {
        if (!may_follow(planner, *link, trust)) {
            fail(planner->error,
                 "%s is a symbolic link to %s, in a place where a sandbox could have put it; "
                 "if you trust it, name its target instead",
                 *link, read_link(planner->arena, AT_FDCWD, *link) ?: "something");
            planner->error->code = ELOOP;
            return NULL;
        }
        if (links)
            *list_push(planner->arena, links) = *link;
    }
    if (walk.type || trust == FOLLOW_ALL)
        return walk.path;
    errno = walk.error;
    fail_errno(planner->error, "%s %s", errno == ELOOP ? "follow" : "find", walk.path);
    return NULL;
}

static const char *resolve_with(struct planner *planner, const char *path, enum trust trust,
                                struct stat *status, string_list *links)
{
    path = path_join(planner->arena, planner->plan->caller.cwd, path);

    /* Most paths have no link in them, and one call proves it. */
    scoped_fd fd = open_direct(AT_FDCWD, path, O_PATH, 0);
    if (fd >= 0 || errno == ENOENT)
        path = path_clean(planner->arena, path);
    else if ((path = follow_links(planner, path, trust, links)))
        fd = open_direct(AT_FDCWD, path, O_PATH, 0);
    if (!path || trust == FOLLOW_ALL || (fd >= 0 && (!status || fstat(fd, status) == 0)))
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
    return resolve_with(planner, path, FOLLOW_ALL, NULL, links);
}
