/* The command's environment: cleared, and then only what is named here or by the user. */
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

static const char usual_path[] = "/usr/local/bin:/usr/bin:/bin";

static void set(struct planner *planner, const char *name, const char *value)
{
    plan_setenv(planner->plan, planner->arena, name, value, "system");
}

static const char *callers_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

bool plan_environment(struct planner *planner)
{
    const char *language = callers_or("LANG", "");
    set(planner, "PATH", callers_or("PATH", usual_path));
    set(planner, "HOME", planner->plan->home);
    set(planner, "USER", user_inside(planner->plan));
    set(planner, "LANG", strcasestr(language, ".utf") ? language : "C.UTF-8");
    set(planner, "TERM", callers_or("TERM", "dumb"));
    if (getenv("TZ"))
        set(planner, "TZ", getenv("TZ"));
    /* Python would lose what it had buffered when a limit kills it. */
    set(planner, "PYTHONUNBUFFERED", "1");
    set(planner, "HUTCH", "1");
    return true;
}

/* Where a folder of the caller's PATH is inside, or NULL. */
static const char *folder_inside(const struct planner *planner, const char *folder)
{
    if (folder[0] != '/')
        return folder;
    const char *clean = path_clean(planner->arena, folder);
    each (mount, &planner->plan->mounts)
        if ((mount->kind == MOUNT_BIND || mount->kind == MOUNT_OVERLAY ||
             mount->kind == MOUNT_SYMLINK) &&
            path_within(clean, mount->dest))
            return folder;
    return seen_at(planner, clean);
}

static void prune_path(struct planner *planner)
{
    struct arena *arena = planner->arena;
    string_list callers = text_split(arena, plan_getenv(planner->plan, "PATH"), ":"), kept = {0};
    each (folder, &callers) {
        const char *inside = folder_inside(planner, *folder);
        if (inside && !list_has(&kept, inside))
            *list_push(arena, &kept) = inside;
    }
    if (!list_has(&kept, "/usr/bin") && !list_has(&kept, "/bin"))
        *list_push(arena, &kept) = usual_path;
    set(planner, "PATH", text_join(arena, &kept, ":"));
}

static void pass_matches(struct planner *planner, const struct rule *rule)
{
    for (char **entry = environ; *entry; entry++) {
        size_t size = strcspn(*entry, "=");
        const char *name = arena_strndup(planner->arena, *entry, size);
        if ((*entry)[size] && fnmatch(rule->text, name, 0) == 0)
            plan_setenv(planner->plan, planner->arena, name, *entry + size + 1, rule->origin.label);
    }
}

bool plan_user_environment(struct planner *planner)
{
    prune_path(planner);
    each (rule, &planner->spec->env) {
        char *given = arena_strdup(planner->arena, rule->text), *name = strsep(&given, "=");
        const char *value = given ? given : getenv(name);
        if (value)
            plan_setenv(planner->plan, planner->arena, name, value, rule->origin.label);
        else if (strpbrk(name, "*?["))
            pass_matches(planner, rule);
    }
    return true;
}
