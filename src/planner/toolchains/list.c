/* Reads profiles/toolchains.list. */
#include "base/data.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/toolchains/toolchains.h"

void read_toolchains(struct search *search)
{
    struct toolchain *last = NULL;
    for (const char *line = data_text("toolchains.list"); *line; line = last->end) {
        if (!last || (*line == 't' && starts_with(line, "toolchain ")))
            *(last = list_push(search->arena, &search->toolchains)) = (struct toolchain){line};
        last->end = strchr(line, '\n') + 1;
        if (*line == 'f')
            last->signs = words_of(search, &(struct toolchain){line, last->end}, "for");
    }
}

string_list words_of(struct search *search, const struct toolchain *toolchain, const char *key)
{
    string_list words = {0};
    size_t size = strlen(key);
    for (const char *at = toolchain->start; at < toolchain->end; at = strchr(at, '\n') + 1) {
        if (*at != *key || !starts_with(at, key))
            continue;
        for (const char *word = at + size, *end; *word++ == ' '; word = end) {
            end = strpbrk(word, " \n");
            *list_push(search->arena, &words) =
                arena_strndup(search->arena, word, (size_t)(end - word));
        }
    }
    return words;
}

const char *word_of(struct search *search, const struct toolchain *toolchain, const char *key)
{
    string_list words = words_of(search, toolchain, key);
    return words.count ? words.items[0] : NULL;
}

const char *place_of(struct search *search, const char *root, const char *word)
{
    word = expand_place(search->arena, search->plan->caller.env, search->plan->home, word);
    return !word || *word == '/' ? word
                                 : path_clean(search->arena, path_join(search->arena, root, word));
}

const char *usual_root(struct search *search, const struct toolchain *toolchain)
{
    string_list roots = words_of(search, toolchain, "root");
    return place_of(search, "/", roots.count ? roots.items[roots.count - 1] : ".");
}
