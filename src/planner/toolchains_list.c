/* Reads profiles/toolchains.list. Every run does, so values are split only when they are used. */
#include "base/data.h"
#include "base/text.h"
#include "planner/credentials.h"
#include "planner/toolchains.h"

static const char *const key_names[KEY_COUNT] = {
    [KEY_ROOT] = "root",       [KEY_FOR] = "for",         [KEY_MARKER] = "marker",
    [KEY_UNDER] = "under",     [KEY_SHOW] = "show",       [KEY_HIDE] = "hide",
    [KEY_REPLACE] = "replace", [KEY_EXCERPT] = "excerpt", [KEY_CACHE] = "cache",
    [KEY_ABOVE] = "above",     [KEY_EXPORT] = "export",   [KEY_ENV] = "env",
    [KEY_SET] = "set",
};

static void add_value(struct arena *arena, struct toolchain *toolchain, const char *key,
                      const char *words)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (same(key, key_names[i])) {
            const char **value = &toolchain->values[i];
            *value = *value ? arena_printf(arena, "%s %s", *value, words) : words;
            return;
        }
}

toolchain_list toolchains_read(struct arena *arena)
{
    toolchain_list list = {0};
    char *rest = arena_strdup(arena, data_text("toolchains.list"));
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *key = strsep(&line, " ");
        if (same(key, "toolchain"))
            list_push(arena, &list)->name = line;
        else if (list.count)
            add_value(arena, &list.items[list.count - 1], key, line);
    }
    return list;
}

string_list toolchain_words(struct arena *arena, const struct toolchain *toolchain,
                            enum toolchain_key key)
{
    const char *value = toolchain->values[key];
    return value ? text_split(arena, value, " ") : (string_list){0};
}

const char *toolchain_usual_root(const struct planner *planner, const struct toolchain *toolchain)
{
    const char *roots = toolchain->values[KEY_ROOT], *space = roots ? strrchr(roots, ' ') : NULL;
    const char *last = space ? space + 1 : roots;
    return last && last[0] != '$' ? expand_place(planner->arena, planner->plan->home, last) : NULL;
}
