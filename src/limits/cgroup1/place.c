#include "limits/cgroup1/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "limits/leaf.h"

enum { MAX_MOUNTINFO = 16 << 20 };

/* The lines are "HIERARCHY:CONTROLLERS:PATH". One that lacks its newline was cut short. */
struct cgroup1_place cgroup1_membership(struct arena *arena, const char *memberships,
                                        const char *controller)
{
    for (const char *line = memberships, *end; (end = strchr(line, '\n')); line = end + 1) {
        char *cgroup = arena_strndup(arena, line, (size_t)(end - line));
        const char *hierarchy = strsep(&cgroup, ":"), *list = strsep(&cgroup, ":");
        /* A cgroup outside the caller's cgroup namespace is shown as "/../...". */
        if (cgroup && has_word(list, controller) && *cgroup == '/' && !path_within(cgroup, "/.."))
            return (struct cgroup1_place){controller, strtoul(hierarchy, NULL, 10), cgroup};
    }
    return (struct cgroup1_place){controller};
}

void cgroup1_locate(struct arena *arena, struct cgroup1_place places[LIMIT_COUNT])
{
    char memberships[8192];
    read_setting(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        places[limit] = cgroup1_membership(arena, memberships, controller_of(limit));
}

/* The lines are "ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS". */
const char *cgroup1_mounted_at(struct arena *arena, const char *mountinfo, const char *controller,
                               const char *cgroup)
{
    string_list lines = text_split(arena, mountinfo, "\n");
    each (line, &lines) {
        if (!strstr(*line, " - cgroup "))
            continue;
        string_list fields = text_split(arena, *line, " ");
        if (fields.count < 10 || !has_word(fields.items[fields.count - 1], controller))
            continue;
        const char *rest = path_below(cgroup, fields.items[3]);
        if (rest)
            return path_join(arena, fields.items[4], rest);
    }
    return NULL;
}

static bool is_writable(const char *path)
{
    return access(path, W_OK | X_OK) == 0;
}

bool cgroup1_find(struct arena *arena, struct cgroup1_place *place, struct error *error)
{
    if (place->cgroup) {
        place->dir = arena_printf(arena, "/sys/fs/cgroup/%s%s", place->controller, place->cgroup);
        if (is_writable(place->dir))
            return true;

        /* A container is shown only its own part of the hierarchy, under the usual name. */
        if (errno == ENOENT) {
            char *mounts = read_file(arena, AT_FDCWD, "/proc/self/mountinfo", MAX_MOUNTINFO, NULL);
            place->dir =
                mounts ? cgroup1_mounted_at(arena, mounts, place->controller, place->cgroup) : NULL;
            if (place->dir && is_writable(place->dir))
                return true;
        }
        if (place->dir)
            return fail_errno(error, "make a cgroup in %s", place->dir);
    }
    fail(error, "this host has no %s controller", place->controller);
    error->code = ENOENT;
    return false;
}
