#include "workspace/git/formats/pattern.h"

#include <fnmatch.h>

#include "base/text.h"

bool pattern_matches(struct arena *arena, const char *pattern, const char *path, bool ignore_case)
{
    string_list parts = text_split(arena, pattern, "/"), names = text_split(arena, path, "/");

    /* After a mismatch only the latest "**" needs to take one more name. */
    size_t part = 0, name = 0, retry_part = 0, retry_name = 0;
    while (name < names.count) {
        if (part < parts.count && same(parts.items[part], "**")) {
            retry_part = ++part;
            retry_name = name;
        } else if (part < parts.count && fnmatch(parts.items[part], names.items[name],
                                                 ignore_case ? FNM_CASEFOLD : 0) == 0) {
            part++;
            name++;
        } else if (retry_part) {
            part = retry_part;
            name = ++retry_name;
        } else {
            return false;
        }
    }
    while (part < parts.count && same(parts.items[part], "**"))
        part++;
    return part == parts.count;
}

const char *pattern_escape(struct arena *arena, const char *path)
{
    struct buffer out = {.arena = arena};
    for (; *path; path++) {
        /* An attributes file ends a pattern at any white space, escaped or not. */
        if (strchr(" \t\r\n", *path)) {
            buffer_add_text(&out, "[[:space:]]");
            continue;
        }
        if (strchr("*?[\\", *path))
            buffer_add_text(&out, "\\");
        buffer_add(&out, path, 1);
    }
    return buffer_text(&out);
}
