/*
 * Some settings decide whether a toolchain works at all (the mirror that cargo's registry came
 * from, the versions that mise's shims run), or whether it deletes a node_modules that it takes for
 * the wrong kind. They share a file with tokens, so only they go inside.
 */
#include "base/stamp.h"
#include "base/text.h"
#include "planner/toolchains/toolchains.h"

enum { MAX_SETTINGS_SIZE = 1 << 20 };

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

/* `key = value` as in an npmrc, or `key: value` at the top level of YAML. */
static const char *flat_excerpt(struct arena *arena, char *text, const string_list *keys)
{
    struct buffer excerpt = {.arena = arena};
    text += starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        line[strcspn(line, "#;\r")] = '\0';
        size_t size = strcspn(line, " \t=:[");
        each (key, keys)
            if (strlen(*key) == size && starts_with(line, *key) && !may_be_credential(line))
                buffer_printf(&excerpt, "%s\n", line);
    }
    return buffer_text(&excerpt);
}

const char *read_excerpt(struct planner *planner, const char *path, const string_list *names)
{
    const char *real = is_settled(planner, path) ? NULL : resolve(planner, path, NULL);
    struct stamp stamp;
    char *text = real ? read_stamped(planner->arena, real, MAX_SETTINGS_SIZE, &stamp) : NULL;
    if (!text)
        return "";
    const char *excerpt =
        (ends_with(path, ".toml") ? toml_excerpt : flat_excerpt)(planner->arena, text, names);
    explicit_bzero(text, stamp.size); /* It may hold tokens, and every fork gets a copy. */
    return excerpt;
}
