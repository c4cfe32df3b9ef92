/* The command's environment: cleared, and then only what is named here or by the user. */
#include <fnmatch.h>

#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"

static const char usual_path[] = "/usr/local/bin:/usr/bin:/bin";

static void set(struct planner *planner, const char *name, const char *value)
{
    plan_setenv(planner->plan, planner->arena, name, value, "system");
}

static const char *callers_or(const struct planner *planner, const char *name,
                              const char *otherwise)
{
    const char *value = env_get(planner->plan->caller.env, name);
    return value && *value ? value : otherwise;
}

bool plan_environment(struct planner *planner)
{
    const char *language = callers_or(planner, "LANG", "");
    set(planner, "PATH", callers_or(planner, "PATH", usual_path));
    set(planner, "HOME", planner->plan->home);
    set(planner, "USER", user_inside(planner->plan));
    set(planner, "LANG", strcasestr(language, ".utf") ? language : "C.UTF-8");
    set(planner, "TERM", callers_or(planner, "TERM", "dumb"));
    const char *zone = env_get(planner->plan->caller.env, "TZ");
    if (zone)
        set(planner, "TZ", zone);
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
    unsigned from_host = MARK_OF(MOUNT_BIND) | MARK_OF(MOUNT_OVERLAY) | MARK_OF(MOUNT_SYMLINK);
    return marked_above(&planner->index, clean, from_host) ? folder : seen_at(planner, clean);
}

static void prune_path(struct planner *planner)
{
    struct arena *arena = planner->arena;
    string_list callers = text_split(arena, plan_getenv(planner->plan, "PATH"), ":"), kept = {0};
    struct table seen = {0};
    each (folder, &callers) {
        const char *inside = folder_inside(planner, *folder);
        if (inside && table_add(arena, &seen, inside))
            *list_push(arena, &kept) = inside;
    }
    if (!list_has(&kept, "/usr/bin") && !list_has(&kept, "/bin"))
        *list_push(arena, &kept) = usual_path;
    set(planner, "PATH", text_join(arena, &kept, ":"));
}

/* There may be thousands of --env, so both environments are indexed by name. */
struct passing {
    struct planner *planner;
    string_list names;      /* of the caller's variables */
    struct table values;    /* of the caller's variables */
    struct table positions; /* in the plan's variables */
};

static void index_variable(struct passing *passing, const char *name, size_t position)
{
    size_t *stored = arena_alloc(passing->planner->arena, sizeof *stored);
    *stored = position;
    table_put(passing->planner->arena, &passing->positions, name, stored);
}

static void index_environments(struct passing *passing)
{
    struct arena *arena = passing->planner->arena;
    const struct plan *plan = passing->planner->plan;
    for (size_t i = 0; i < plan->env.count; i++)
        index_variable(passing, plan->env.items[i].name, i);
    for (char *const *entry = plan->caller.env; *entry; entry++) {
        size_t size = strcspn(*entry, "=");
        const char *name = arena_strndup(arena, *entry, size);
        if ((*entry)[size] && !table_get(&passing->values, name)) {
            table_put(arena, &passing->values, name, *entry + size + 1);
            *list_push(arena, &passing->names) = name;
        }
    }
}

/* Without a `given` value, the caller's is passed on. */
static void pass(struct passing *passing, const char *name, const char *given, const char *origin)
{
    struct arena *arena = passing->planner->arena;
    struct plan *plan = passing->planner->plan;
    const size_t *position = table_get(&passing->positions, name);
    if (!position)
        index_variable(passing, name, plan->env.count);
    /* The caller's value is copied, because init wipes the environment that hutch started with. */
    *(position ? &plan->env.items[*position] : list_push(arena, &plan->env)) = (struct variable){
        name, given ?: arena_strdup(arena, table_get(&passing->values, name)), origin, !given};
}

bool plan_user_environment(struct planner *planner)
{
    struct passing passing = {planner};
    prune_path(planner);
    if (planner->spec->env.count)
        index_environments(&passing);
    each (rule, &planner->spec->env) {
        char *given = arena_strdup(planner->arena, rule->text), *name = strsep(&given, "=");
        if (given || table_get(&passing.values, name)) {
            pass(&passing, name, given, rule->origin.label);
        } else if (strpbrk(name, "*?[")) {
            each (candidate, &passing.names)
                if (fnmatch(name, *candidate, 0) == 0)
                    pass(&passing, *candidate, NULL, rule->origin.label);
        }
    }
    return true;
}
