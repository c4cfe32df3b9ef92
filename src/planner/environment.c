/* The command's environment: cleared, and then only what is named here or by the user. */
#include <errno.h>
#include <fnmatch.h>

#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "planner/planner.h"
#include "planner/steps.h"
#include "planner/system/image.h"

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

/* A --path counts as if the caller's own PATH had it, so it is shown as a toolchain would be. */
static const char *added_folder(const struct planner *planner, const struct rule *rule)
{
    struct arena *arena = planner->arena;
    return path_clean(arena, path_join(arena, planner->plan->caller.cwd, rule->text));
}

bool plan_environment(struct planner *planner)
{
    const char *language = callers_or(planner, "LANG", "");
    string_list path = {0};
    for (size_t i = planner->spec->search_path.count; i--;)
        *list_push(planner->arena, &path) =
            added_folder(planner, &planner->spec->search_path.items[i]);
    *list_push(planner->arena, &path) = callers_or(planner, "PATH", usual_path);
    set(planner, "PATH", text_join(planner->arena, &path, ":"));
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
    path.count--;
    if (planner->plan->image)
        add_image_variables(planner, &path);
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
    each (rule, &planner->spec->search_path) {
        const char *folder = added_folder(planner, rule);
        if (!folder_inside(planner, folder) && may_exist(folder))
            *list_push(arena, &planner->plan->notes) = arena_printf(
                arena, "%s (%s) is not on PATH, because it is not inside. Add --ro %s.", folder,
                rule->origin.label, text_quote(arena, folder));
    }
    if (!list_has(&kept, "/usr/bin") && !list_has(&kept, "/bin"))
        *list_push(arena, &kept) = usual_path;
    set(planner, "PATH", text_join(arena, &kept, ":"));
}

/* The caller's value is copied, because init wipes the environment that hutch started with. */
static void add_variable(struct planner *planner, const char *name, const char *value,
                         const struct rule *rule)
{
    *list_push(planner->arena, &planner->plan->env) = (struct variable){
        name, arena_strdup(planner->arena, value), rule->origin.label, !strchr(rule->text, '=')};
}

/* Of the variables with one name, the last value takes the first one's place. */
static void merge_variables(struct plan *plan, struct arena *arena)
{
    struct table places = {0};
    size_t count = 0;
    each (variable, &plan->env) {
        struct variable *place = table_get(&places, variable->name) ?: &plan->env.items[count++];
        *place = *variable;
        table_put(arena, &places, place->name, place);
    }
    plan->env.count = count;
}

/* The file was read with the options, before anything knew which links to distrust. */
static bool add_file_variables(struct planner *planner, const struct env_file *file)
{
    const struct path_rule *rule = &file->rule;
    if (file->source && !resolve_strictly(planner, rule->path, NULL, NULL) &&
        planner->error->code == ELOOP)
        return fail_within(planner->error, "%s", rule->origin.label);
    if (file->source && !same(resolve_loosely(planner, rule->path, NULL), file->source))
        return fail(planner->error, "%s: %s has changed since it was read; start hutch again",
                    rule->origin.label, rule->path);
    each (variable, &file->variables) {
        char *value = arena_strdup(planner->arena, variable->text), *name = strsep(&value, "=");
        *list_push(planner->arena, &planner->plan->env) =
            (struct variable){name, value, variable->origin.label, .is_passed = true};
    }
    return true;
}

/* There may be thousands of --env, so no lookup here goes through all the variables. */
static void add_asked_variables(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct table callers = {0};
    string_list names = {0};
    for (char *const *entry = planner->plan->caller.env; *entry; entry++) {
        size_t size = strcspn(*entry, "=");
        const char *name = arena_strndup(arena, *entry, size);
        if ((*entry)[size] && !table_get(&callers, name)) {
            table_put(arena, &callers, name, *entry + size + 1);
            *list_push(arena, &names) = name;
        }
    }
    each (rule, &planner->spec->env) {
        char *value = arena_strdup(arena, rule->text), *name = strsep(&value, "=");
        if (value || (value = table_get(&callers, name))) {
            add_variable(planner, name, value, rule);
        } else if (strpbrk(name, "*?[")) {
            each (candidate, &names)
                if (fnmatch(name, *candidate, 0) == 0)
                    add_variable(planner, *candidate, table_get(&callers, *candidate), rule);
        }
    }
    merge_variables(planner->plan, arena);
}

bool plan_user_environment(struct planner *planner)
{
    if (!planner->plan->image)
        prune_path(planner);
    if (!planner->spec->env.count && !planner->spec->env_files.count)
        return true;
    each (file, &planner->spec->env_files)
        if (!add_file_variables(planner, file))
            return false;
    add_asked_variables(planner);
    return true;
}

string_list plan_variables(const struct spec *spec, char *const *env, struct arena *arena)
{
    struct plan plan = {.caller.env = env};
    string_list variables = {0};
    if (spec->env.count)
        add_asked_variables(&(struct planner){arena, spec, &plan});
    for (char **variable = plan_envp(&plan, arena); *variable; variable++)
        *list_push(arena, &variables) = *variable;
    return variables;
}
