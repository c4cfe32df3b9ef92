#include "workspace/secrets/names.h"

#include <limits.h>

#include "base/data.h"
#include "base/text.h"

static uint64_t bit_for(char letter)
{
    return UINT64_C(1) << (letter & 63);
}

static void add_pattern(struct arena *arena, struct name_set *set, const char *pattern)
{
    *list_push(arena, &set->patterns) = pattern;
    if (pattern[0] == '*')
        set->ends |= bit_for(pattern[strlen(pattern) - 1]);
    else
        set->starts |= bit_for(pattern[0]);
}

void secret_names_load(struct secret_names *names, struct arena *arena)
{
    char *rest = arena_strdup(arena, data_text("secrets.list"));
    for (char *row; (row = strsep(&rest, "\n"));) {
        const char *verb = strsep(&row, " ");
        struct name_set *set = same(verb, "hide")      ? &names->hide
                               : same(verb, "show")    ? &names->show
                               : same(verb, "copy")    ? &names->copy
                               : same(verb, "skip")    ? &names->skip
                               : same(verb, "shallow") ? &names->shallow
                               : same(verb, "first")   ? &names->first
                                                       : &names->last;
        for (char *name; (name = strsep(&row, " "));) {
            const char *start = strsep(&name, "/");
            add_pattern(arena, name ? &names->folders : set, start);
            if (name)
                *list_push(arena, &names->in_folders) = name;
        }
    }
}

static bool matches(const char *pattern, const char *name)
{
    while (*name && *name == *pattern && *pattern != '*')
        name++, pattern++;
    return *pattern == '*' ? ends_with(name, pattern + 1) : *name == *pattern;
}

/* The first pattern that matches, or NULL. The two masks turn most names away at once. */
static const char *find_pattern(const struct name_set *set, const char *name)
{
    size_t size = strlen(name);
    bool by_end = size && set->ends & bit_for(name[size - 1]);
    if (by_end || set->starts & bit_for(name[0]))
        each (pattern, &set->patterns)
            if ((**pattern == '*' ? by_end : **pattern == *name) && matches(*pattern, name))
                return *pattern;
    return NULL;
}

bool name_set_has(const struct name_set *set, const char *name)
{
    return find_pattern(set, name) != NULL;
}

static bool is_listed(const struct secret_names *names, const char *folder, const char *name)
{
    bool listed = name_set_has(&names->hide, name);
    if (names->folders.starts & bit_for(folder[0]))
        for (size_t i = 0; i < names->in_folders.count && !listed; i++)
            listed = matches(names->folders.patterns.items[i], folder) &&
                     matches(names->in_folders.items[i], name);
    return listed && !name_set_has(&names->show, name);
}

bool is_secret_name(const struct secret_names *names, const char *folder, const char *name)
{
    const char *ending = find_pattern(&names->copy, name);
    if (!ending || strlen(name) > NAME_MAX)
        return is_listed(names, folder, name);

    char original[NAME_MAX + 1];
    memcpy(original, name, strlen(name) + 1);
    for (; ending; ending = find_pattern(&names->copy, original))
        original[strlen(original) - strlen(ending + 1)] = '\0';
    /* Emacs and Vim put a character in front as well: #.env# and .id_rsa.swp. */
    return is_listed(names, folder, original) ||
           ((original[0] == '#' || original[0] == '.') && is_listed(names, folder, original + 1));
}

bool is_secret_path(const struct secret_names *names, const char *path)
{
    char folder[NAME_MAX + 1] = "";
    const char *slash = strrchr(path, '/'), *start = slash;
    if (!slash)
        return is_secret_name(names, "", path);
    while (start > path && start[-1] != '/' && slash - start < NAME_MAX)
        start--;
    memcpy(folder, start, (size_t)(slash - start));
    return is_secret_name(names, folder, slash + 1);
}
