#include "plan/credentials.h"

#include <fnmatch.h>

#include "base/data.h"
#include "base/path.h"
#include "base/text.h"

const char *expand_place(struct arena *arena, char *const *env, const char *home,
                         const char *pattern)
{
    if (pattern[0] == '~')
        return path_join(arena, home, pattern + strspn(pattern, "~/"));
    if (pattern[0] != '$')
        return pattern;

    size_t name_end = strcspn(pattern, "/");
    const char *value = env_get(env, arena_strndup(arena, pattern + 1, name_end - 1));
    if (!value || value[0] != '/')
        return NULL;
    /* Of a list, such as GOPATH, the first counts. */
    return path_clean(
        arena, arena_printf(arena, "%.*s%s", (int)strcspn(value, ":"), value, pattern + name_end));
}

/* The end of `path` that follows the caller's home or another user's; NULL if it lies in none. */
static const char *below_a_home(const char *home, const char *path)
{
    if (path_within(path, home))
        return same(home, "/") ? path : path + strlen(home);
    if (path_within(path, "/root"))
        return path + strlen("/root");
    const char *rest = path_below(path, "/home");
    return rest ? rest + strcspn(rest, "/") : NULL;
}

static bool has_name(const char *path, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = path; (at = strstr(at + 1, name));)
        if (at[-1] == '/' && (at[size] == '/' || !at[size]))
            return true;
    return false;
}

enum relation { UNRELATED, ABOVE, WITHIN };

static enum relation relate_to_glob(struct arena *arena, const char *path, const char *glob)
{
    enum relation relation = WITHIN;
    for (; path_depth(glob) > path_depth(path); relation = ABOVE)
        glob = path_parent(arena, glob);
    return fnmatch(glob, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0 ? relation : UNRELATED;
}

/* Every run makes hundreds of these comparisons, and most end within three letters. */
static enum relation relate(struct arena *arena, const char *path, const char *place)
{
    size_t at = 0;
    while (path[at] && path[at] == place[at] && place[at] != '*')
        at++;
    if (place[at] == '*')
        return relate_to_glob(arena, path, place);
    if (!place[at] && (!path[at] || path[at] == '/'))
        return WITHIN;
    return !path[at] && place[at] == '/' ? ABOVE : UNRELATED;
}

static bool is_related(struct arena *arena, const char *list, const struct caller *caller,
                       const char *path, enum relation least)
{
    const char *home = caller->home, *in_home = below_a_home(home, path);
    char *rest = strdupa(data_text(list));
    for (const char *entry; (entry = strsep(&rest, " \n")) && *entry;) {
        /* DOCKER_CONFIG=$HOME does not turn every project into a secret. */
        if (*entry == '$' &&
            (!(entry = expand_place(arena, caller->env, home, entry)) || path_within(home, entry)))
            continue;
        enum relation relation;
        if (*entry == '~')
            relation = in_home ? relate(arena, in_home, entry + 1) : UNRELATED;
        else if (*entry == '/')
            relation = relate(arena, path, entry);
        else
            relation = has_name(path, entry) ? WITHIN : UNRELATED;
        if (relation >= least)
            return true;
    }
    return false;
}

bool is_listed_place(struct arena *arena, const char *list, const struct caller *caller,
                     const char *path)
{
    return is_related(arena, list, caller, path, WITHIN);
}

bool is_credential(struct arena *arena, const struct caller *caller, const char *path)
{
    return is_listed_place(arena, "credentials.list", caller, path);
}

bool exposes_credential(struct arena *arena, const struct caller *caller, const char *path)
{
    return path_within(caller->home, path) ||
           is_related(arena, "credentials.list", caller, path, ABOVE);
}

string_list credential_places(struct arena *arena, const struct caller *caller)
{
    string_list entries = text_split(arena, data_text("credentials.list"), " \n"), places = {0};
    each (entry, &entries) {
        const char *place = expand_place(arena, caller->env, caller->home, *entry);
        if (place && !path_within(caller->home, place))
            *list_push(arena, &places) = path_join(arena, caller->home, place);
    }
    return places;
}
