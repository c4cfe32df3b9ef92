#include "planner/secrets_names.h"

#include "base/data.h"
#include "base/text.h"

static void add_pattern(struct arena *arena, struct name_set *set, const char *text)
{
    const char *star = strchr(text, '*');
    *list_push(arena, &set->patterns) = (struct name_pattern){
        .start = text,
        .start_size = strcspn(text, "*"),
        .end = star ? star + 1 : NULL,
        .end_size = star ? strlen(star + 1) : 0,
    };
    if (star == text)
        set->may_end[(unsigned char)text[strlen(text) - 1]] = true;
    else
        set->may_start[(unsigned char)text[0]] = true;
}

void secret_names_load(struct secret_names *names, struct arena *arena)
{
    char *rest = arena_strdup(arena, data_text("secrets.list"));
    for (char *row; (row = strsep(&rest, "\n"));) {
        const char *verb = strsep(&row, " ");
        struct name_set *set = same(verb, "hide")   ? &names->hide
                               : same(verb, "show") ? &names->show
                               : same(verb, "skip") ? &names->skip
                                                    : &names->stop;
        while (row)
            add_pattern(arena, set, strsep(&row, " "));
    }
}

static bool matches(const struct name_pattern *pattern, const char *name, size_t size)
{
    if (pattern->end ? size < pattern->start_size + pattern->end_size : size != pattern->start_size)
        return false;
    if (pattern->start_size && name[0] != pattern->start[0])
        return false;
    return memcmp(name, pattern->start, pattern->start_size) == 0 &&
           (!pattern->end || same(name + size - pattern->end_size, pattern->end));
}

bool name_set_has(const struct name_set *set, const char *name)
{
    size_t size = strlen(name);
    if (!size ||
        (!set->may_start[(unsigned char)name[0]] && !set->may_end[(unsigned char)name[size - 1]]))
        return false;
    each (pattern, &set->patterns)
        if (matches(pattern, name, size))
            return true;
    return false;
}

bool is_secret_name(const struct secret_names *names, const char *name)
{
    return name_set_has(&names->hide, name) && !name_set_has(&names->show, name);
}
