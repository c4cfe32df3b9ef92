#include "workspace/secrets/names.h"

#include "base/data.h"
#include "base/text.h"

static uint64_t bit_for(char letter)
{
    return UINT64_C(1) << (letter & 63);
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
        for (const char *pattern; (pattern = strsep(&row, " "));) {
            *list_push(arena, &set->patterns) = pattern;
            if (pattern[0] == '*')
                set->ends |= bit_for(pattern[strlen(pattern) - 1]);
            else
                set->starts |= bit_for(pattern[0]);
        }
    }
}

static bool matches(const char *pattern, const char *name)
{
    while (*name && *name == *pattern && *pattern != '*')
        name++, pattern++;
    return *pattern == '*' ? ends_with(name, pattern + 1) : *name == *pattern;
}

bool name_set_has(const struct name_set *set, const char *name)
{
    size_t size = strlen(name);
    if (!size || !(set->starts & bit_for(name[0]) || set->ends & bit_for(name[size - 1])))
        return false;
    each (pattern, &set->patterns)
        if (matches(*pattern, name))
            return true;
    return false;
}

bool is_secret_name(const struct secret_names *names, const char *name)
{
    return name_set_has(&names->hide, name) && !name_set_has(&names->show, name);
}
