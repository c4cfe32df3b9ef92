/* --file: small files that exist only inside, such as a program's settings in /etc. */
#include "base/path.h"
#include "base/text.h"
#include "planner/steps.h"

struct own_file {
    const char *dest;
    struct buffer text;
    struct origin origin;
};

bool plan_given_files(struct planner *planner)
{
    struct arena *arena = planner->arena;
    struct table by_dest = {0};
    LIST(struct own_file *) files = {0};
    each (rule, &planner->spec->files) {
        const char *colon = strchr(rule->text, ':');
        if (!colon || rule->text[0] != '/')
            return fail(planner->error, "%s: '%s' is not of the form /PATH:LINE",
                        rule->origin.label, rule->text);
        const char *dest =
            path_clean(arena, arena_strndup(arena, rule->text, (size_t)(colon - rule->text)));
        if (!path_matches(path_parent(arena, dest), "/etc/ /run/"))
            return fail(planner->error, "%s: %s is neither in /etc nor in /run", rule->origin.label,
                        dest);
        struct own_file *file = table_get(&by_dest, dest);
        if (!file) {
            file = *list_push(arena, &files) = arena_alloc(arena, sizeof *file);
            *file = (struct own_file){dest, {arena}, rule->origin};
            table_put(arena, &by_dest, dest, file);
        }
        buffer_printf(&file->text, "%s\n", colon + 1);
    }
    each (file, &files)
        add_data(planner, (*file)->dest, buffer_text(&(*file)->text), (*file)->origin);
    return true;
}
