/* --file: small files that exist only inside, such as a program's settings. */
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"

struct given_file {
    const char *dest;
    bool is_in_home;
    struct buffer text;
    struct origin origin;
};

static bool find_place(struct planner *planner, const struct rule *rule, struct given_file *file)
{
    struct arena *arena = planner->arena;
    const char *home = planner->plan->home;
    const char *path = arena_strndup(arena, rule->text, strcspn(rule->text, ":"));
    *file = (struct given_file){NULL, starts_with(path, "~/"), {arena}, rule->origin};
    if (!strchr(rule->text, ':') || (*path != '/' && !file->is_in_home))
        return fail(planner->error, "'%s' is not of the form /PATH:LINE or ~/PATH:LINE",
                    rule->text);

    file->dest =
        path_clean(arena, file->is_in_home ? arena_printf(arena, "%s%s", home, path + 1) : path);
    const char *folder = path_parent(arena, file->dest);
    bool is_ours = file->is_in_home ? path_within(folder, home) &&
                                          !path_within(file->dest, planner->plan->workspace_dest)
                                    : path_matches(folder, "/etc/ /run/");
    return is_ours ||
           fail(planner->error, "%s is not in /etc, /run or the sandbox's own home", path);
}

bool plan_given_files(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct table by_dest = {0};
    LIST(const struct given_file *) files = {0};
    each (rule, &planner->spec->files) {
        struct given_file *file = arena_alloc(arena, sizeof *file);
        if (!find_place(planner, rule, file))
            return fail_within(planner->error, "%s", rule->origin.label);
        struct given_file *earlier = table_get(&by_dest, file->dest);
        if (!earlier)
            table_put(arena, &by_dest, file->dest, *list_push(arena, &files) = file);
        buffer_printf(&(earlier ?: file)->text, "%s\n", strchr(rule->text, ':') + 1);
    }
    each (entry, &files) {
        const struct given_file *file = *entry;
        if (file->is_in_home)
            add_file(planner, file->dest, file->text.bytes, file->origin)->flags |= MOUNT_WRITABLE;
        else
            add_data(planner, file->dest, file->text.bytes, file->origin);
    }
    return true;
}
