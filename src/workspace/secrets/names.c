#include "workspace/secrets/names.h"

#include "base/data.h"
#include "base/text.h"

static uint64_t bit_for(char letter)
{
    return UINT64_C(1) << (letter & 63);
}

static void add_pattern(struct arena *arena, struct name_set *set, const char *text)
{
    size_t size = strlen(text), start = (size_t)(strchrnul(text, '*') - text);
    bool has_star = start < size;
    *list_push(arena, &set->patterns) =
        (struct name_pattern){text, start, size - start - has_star, has_star};
    if (start)
        set->starts |= bit_for(text[0]);
    else
        set->ends |= bit_for(text[size - 1]);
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
    size_t start = pattern->start_size, end = pattern->end_size;
    if ((pattern->has_star ? size < start + end : size != start) ||
        (start && name[0] != pattern->text[0]))
        return false;
    return memcmp(name, pattern->text, start) == 0 &&
           (!end || same(name + size - end, pattern->text + start + 1));
}

bool name_set_has(const struct name_set *set, const char *name)
{
    size_t size = strlen(name);
    if (!size || !(set->starts & bit_for(name[0]) || set->ends & bit_for(name[size - 1])))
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
