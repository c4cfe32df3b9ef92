/* A path that git follows is only as safe as every link and folder on the way. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/files.h"
#include "base/path.h"
#include "workspace/git/survey.h"

void check_failure(const struct planner *planner, const char *path)
{
    if (!is_answer(errno))
        fail_errno(&survey_of(planner)->fault, "examine %s", path);
}

bool is_open(const struct planner *planner, const char *path)
{
    return is_writable_inside(planner, path);
}

void freeze(struct planner *planner, const char *path, const char *reason)
{
    if (!is_open(planner, path))
        return;
    guard_freeze(planner, path, own_origin(reason));
    *list_push(planner->arena, &planner->plan->git->frozen) = path;
}

struct watch *watch(struct planner *planner, enum watch_kind kind, const char *path,
                    const char *reason)
{
    struct watch *added = list_push(planner->arena, &planner->plan->git->watches);
    *added = (struct watch){.kind = kind, .path = path, .reason = reason};
    return added;
}

struct walk {
    struct planner *planner;
    const char *reason; /* NULL: guard nothing */
    struct route route;
    char *rest;
    int links;
};

static void hold(struct walk *walk, const char *path)
{
    if (walk->reason)
        freeze(walk->planner, path, walk->reason);
}

static void end_at_nothing(struct walk *walk, const char *path)
{
    struct planner *planner = walk->planner;
    bool absent = errno == ENOENT;
    if (strlen(path_name(path)) <= NAME_MAX)
        check_failure(planner, path);
    if (errno == EACCES)
        hold(walk, walk->route.path); /* or the command could open it again with chmod */

    /* Where ".." would lead depends on what appears, so then nothing may. */
    if (walk->rest && !strstr(walk->rest, ".."))
        path = path_clean(planner->arena, arena_printf(planner->arena, "%s/%s", path, walk->rest));
    if (absent && walk->reason && is_open(planner, path))
        watch(planner, WATCH_ABSENT, path, walk->reason);
    walk->route.path = path;
    walk->route.type = 0;
}

static void follow_link(struct walk *walk, const char *path)
{
    enum { MAX_LINKS = 40 }; /* the kernel's */
    struct arena *arena = walk->planner->arena;
    hold(walk, path);
    walk->route.steered |= is_tainted(walk->planner, path);

    const char *target = read_link(arena, AT_FDCWD, path);
    if (!target)
        check_failure(walk->planner, path);
    if (!target || ++walk->links > MAX_LINKS) {
        walk->route.type = 0;
        return;
    }
    walk->rest =
        walk->rest ? arena_printf(arena, "%s/%s", target, walk->rest) : arena_strdup(arena, target);
    if (target[0] == '/')
        walk->route.path = "/";
}

static void step(struct walk *walk, const char *name)
{
    struct planner *planner = walk->planner;
    struct route *route = &walk->route;
    struct stat status;
    const char *next = path_join(planner->arena, route->path, name);
    if (route->type != S_IFDIR) {
        hold(walk, route->path);
        route->type = 0;
    } else if (same(name, "..")) {
        if (walk->reason && is_open(planner, route->path))
            guard_pin(planner, route->path, own_origin(walk->reason));
        route->path = path_parent(planner->arena, route->path);
    } else if (lstat(next, &status) < 0) {
        end_at_nothing(walk, next);
    } else if (S_ISLNK(status.st_mode)) {
        follow_link(walk, next);
    } else {
        route->path = next;
        route->type = status.st_mode & S_IFMT;
    }
}

struct route route_fix(struct planner *planner, const char *base, const char *path,
                       const char *reason)
{
    struct walk walk = {
        .planner = planner,
        .reason = reason,
        .route = {.path = path[0] == '/' ? "/" : base, .type = S_IFDIR},
        .rest = arena_strdup(planner->arena, path),
    };
    for (const char *name; walk.route.type && (name = strsep(&walk.rest, "/"));)
        if (name[0] && !same(name, "."))
            step(&walk, name);
    return walk.route;
}

struct route route_find(struct planner *planner, const char *base, const char *path)
{
    return route_fix(planner, base, path, NULL);
}

struct route route_freeze(struct planner *planner, const char *base, const char *path,
                          const char *reason)
{
    struct route route = route_fix(planner, base, path, reason);
    if (route.type)
        freeze(planner, route.path, reason);
    return route;
}
