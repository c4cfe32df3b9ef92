/* Reads profiles/toolchains.list. Every run does, so nothing is copied until it is needed. */
#include "base/data.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/toolchains/toolchains.h"

static const char *next_line(const char *line)
{
    return strchrnul(line, '\n') + 1;
}

/* What follows the key, if that is the line's. */
static const char *after(const char *line, const char *key)
{
    return *line == *key && starts_with(line, key) && line[strlen(key)] == ' '
               ? line + strlen(key) + 1
               : NULL;
}

toolchain_list toolchains_read(struct arena *arena)
{
    toolchain_list list = {0};
    for (const char *line = data_text("toolchains.list"); *line; line = next_line(line)) {
        if (after(line, "toolchain"))
            list_push(arena, &list)->start = line;
        if (list.count)
            list.items[list.count - 1].end = next_line(line);
    }
    return list;
}

const char *toolchain_value(struct arena *arena, const struct toolchain *toolchain, const char *key)
{
    const char *value = NULL;
    for (const char *line = toolchain->start; line < toolchain->end; line = next_line(line)) {
        const char *words = after(line, key);
        if (words) {
            words = arena_strndup(arena, words, strcspn(words, "\n"));
            value = value ? arena_printf(arena, "%s %s", value, words) : words;
        }
    }
    return value;
}

string_list toolchain_words(struct arena *arena, const struct toolchain *toolchain, const char *key)
{
    const char *value = toolchain_value(arena, toolchain, key);
    return value ? text_split(arena, value, " ") : (string_list){0};
}

const char *toolchain_place(const struct planner *planner, const char *pattern)
{
    return expand_place(planner->arena, planner->plan->caller.env, planner->plan->home, pattern);
}

const char *toolchain_usual_root(const struct planner *planner, const struct toolchain *toolchain)
{
    const char *roots = toolchain_value(planner->arena, toolchain, "root");
    const char *space = roots ? strrchr(roots, ' ') : NULL, *last = space ? space + 1 : roots;
    return last && last[0] != '$' ? toolchain_place(planner, last) : NULL;
}
