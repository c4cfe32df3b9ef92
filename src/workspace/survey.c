#include "workspace/survey.h"

#include <errno.h>
#include <limits.h>

#include "base/path.h"
#include "base/text.h"

void survey_check_errno(struct survey *survey, const char *path)
{
    if (!errno_describes_path(errno))
        survey->failed = !fail_errno(survey->planner->error, "examine %s", path);
}

void survey_note(struct survey *survey, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vprintf(survey->arena, format, arguments);
    va_end(arguments);
    *list_push(survey->arena, &survey->plan->notes) = note;
}

void survey_remember(struct survey *survey, const char *path)
{
    *list_push(survey->arena, &survey->new_memory.known) = path_below(path, survey->workspace);
}

bool is_open(const struct survey *survey, const char *path)
{
    return is_writable_inside(survey->planner, path);
}

bool is_changed_for_good(const struct survey *survey, const char *path)
{
    const struct spec *spec = survey->plan->spec;
    return is_open(survey, path) &&
           !((spec->draft || spec->discard) && path_within(path, survey->workspace));
}

void freeze(struct survey *survey, const char *path, const char *reason)
{
    if (!is_open(survey, path))
        return;
    guard_freeze(survey->planner, path, own_origin(reason));
    *list_push(survey->arena, &survey->plan->git->frozen) = path;
}

struct watch *watch(struct survey *survey, enum watch_kind kind, const char *path,
                    const char *reason)
{
    struct watch *added = list_push(survey->arena, &survey->plan->git->watches);
    *added = (struct watch){.kind = kind, .path = path, .reason = reason};
    return added;
}

struct walk route_find(struct survey *survey, const char *base, const char *path)
{
    struct walk route = walk_path(survey->arena, base, path);
    /* A name that is too long for any file is simply not there. */
    if (route.error && strcspn(route.rest, "/") <= NAME_MAX)
        survey_check_errno(survey, route.path);
    return route;
}

/* After a missing name, where ".." leads depends on what appears. So then nothing may appear. */
static const char *must_stay_absent(struct arena *arena, const struct walk *route)
{
    size_t size = strcspn(route->rest, "/");
    return strstr(route->rest + size, "..")
               ? path_join(arena, route->reached, arena_strndup(arena, route->rest, size))
               : route->path;
}

struct walk route_fix(struct survey *survey, const char *base, const char *path, const char *reason)
{
    struct walk route = route_find(survey, base, path);
    each (link, &route.links)
        freeze(survey, *link, reason);
    each (folder, &route.left)
        if (is_open(survey, *folder))
            guard_pin(survey->planner, *folder, own_origin(reason));

    /* The command could clear the way: by chmod, or by putting a folder in a file's place. */
    if (route.error == EACCES || route.error == ENOTDIR)
        freeze(survey, route.reached, reason);
    const char *absent = route.error == ENOENT ? must_stay_absent(survey->arena, &route) : NULL;
    if (absent && is_open(survey, absent))
        watch(survey, WATCH_ABSENT, absent, reason);
    return route;
}

struct walk route_freeze(struct survey *survey, const char *base, const char *path,
                         const char *reason)
{
    struct walk route = route_fix(survey, base, path, reason);
    if (route.type)
        freeze(survey, route.path, reason);
    return route;
}

bool route_is_tainted(const struct survey *survey, const struct walk *route)
{
    each (link, &route->links)
        if (is_tainted(survey->planner, *link))
            return true;
    return false;
}

void note_if_list(struct survey *survey, const char *name, struct origin origin)
{
    if (origin.may_be_list)
        survey_note(survey,
                    "%s: %s matches nothing. If it is a list, give each name a line; if it is one "
                    "name, put it in quotes.",
                    origin.label, name);
}
