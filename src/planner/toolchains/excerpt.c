/*
 * Some settings decide whether a toolchain works at all (the mirror that cargo's registry came
 * from, the versions that mise's shims run), yet share a file with tokens. Only they go inside.
 */
#include "base/text.h"
#include "planner/toolchains/toolchains.h"

static bool may_be_credential(const char *line)
{
    static const char *const signs[] = {"token", "secret", "password", "credential", "auth", "env"};
    for (size_t i = 0; i < COUNT(signs); i++)
        if (strcasestr(line, signs[i]))
            return true;
    const char *url = strstr(line, "://");
    return url && strpbrk(url, "@?");
}

static bool is_wanted(const char *header, const string_list *tables)
{
    header += strspn(header, "[ \t");
    size_t size = strcspn(header, ".] \t");
    each (table, tables)
        if (strlen(*table) == size && starts_with(header, *table))
            return true;
    return false;
}

/* `key = value` with all of the value on this line, and no comment. */
static bool is_whole(const char *line)
{
    return strchr(line, '=') && !strchr(line, '#') && !strstr(line, "\"\"\"") &&
           !strstr(line, "'''") && !strchr("[{,=", line[strlen(line) - 1]) && line[0] != '{';
}

const char *toml_excerpt(struct arena *arena, char *text, const string_list *tables)
{
    struct buffer excerpt = {.arena = arena};
    bool wanted = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        char *comment = strstr(line, " #");
        if (comment)
            *comment = '\0';
        line = text_trim(line);
        if (line[0] == '[')
            wanted = is_wanted(line, tables) && !may_be_credential(line);
        if (wanted && (line[0] == '[' || is_whole(line)) && !may_be_credential(line))
            buffer_printf(&excerpt, "%s\n", line);
    }
    return buffer_text(&excerpt);
}
