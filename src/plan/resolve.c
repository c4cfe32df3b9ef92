/* Host paths, resolved without trusting what an earlier run may have left behind. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/walk.h"
#include "plan/builder.h"
#include "spec/links.h"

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
    if (trust == FOLLOW_ALL)
        return true;
    const char *folder =
        marked_above(&planner->index, link, MARK_TAINTED)
            ?: written_folder_of(planner->arena, planner->plan->caller.state_dir, link);
    return !folder || (trust == FOLLOW_WITHIN && !link_leaves(planner->arena, link, folder));
}

static const char *follow_links(struct planner *planner, const char *path, enum trust trust,
                                string_list *links)
{
    struct walk walk = walk_path(planner->arena, "/", path);
    each (link, &walk.links) {
        if (!may_follow(planner, *link, trust)) {
            fail_planted(planner->arena, *link, planner->error);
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
    if (path[0] != '/' && planner->planted_cwd && trust != FOLLOW_ALL) {
        fail_planted(planner->arena, planner->planted_cwd, planner->error);
        return NULL;
    }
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
