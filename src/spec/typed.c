#include "spec/typed.h"

#include <ctype.h>
#include <errno.h>

#include "base/fd.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\ufeff"

size_t space_length(const char *text)
{
    static const char spaces[][4] = {"\u00a0", "\u2002", "\u2003", "\u2007",       "\u2009",
                                     "\u200b", "\u202f", "\u3000", BYTE_ORDER_MARK};
    if ((unsigned char)*text < 0x80)
        return isspace((unsigned char)*text) && *text != '\n';
    for (size_t i = 0; i < COUNT(spaces); i++)
        if (starts_with(text, spaces[i]))
            return strlen(spaces[i]);
    return 0;
}

const char *skip_spaces(const char *text)
{
    for (size_t size; (size = space_length(text));)
        text += size;
    return text;
}

char *trim_spaces(char *text)
{
    char *start = (char *)skip_spaces(text), *end = start;
    for (char *at = start; *at; at = (char *)skip_spaces(at))
        end = ++at;
    *end = '\0';
    return start;
}

char *typed_text(struct arena *arena, const char *label, const char *bytes, size_t size,
                 struct error *error)
{
    if (memchr(bytes, '\0', size)) {
        fail(error, "%s: this is not text; save it as UTF-8", label);
        return NULL;
    }
    char *text = arena_strndup(arena, bytes, size), *end = text;
    const char *at = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    for (; *at; at++)
        if (*at != '\r' || at[1] != '\n')
            *end++ = *at == '\r' ? '\n' : *at;
    *end = '\0';
    return text;
}

char *typed_file(struct invocation *invocation, struct arena *arena, int fd, const char *path,
                 struct error *error)
{
    const char *text = table_get(&invocation->files, path);
    size_t size;
    if (!text) {
        const char *bytes = fd < 0 ? NULL : read_all(arena, fd, MAX_TYPED_SIZE, &size);
        if (!bytes && errno == EFBIG)
            fail(error, "%s: this file can have at most %d bytes", path, MAX_TYPED_SIZE);
        else if (!bytes)
            fail_errno(error, "read %s", path);
        if (!bytes || !(text = typed_text(arena, path, bytes, size, error)))
            return NULL;
        table_put(arena, &invocation->files, path, text);
    }
    return arena_strdup(arena, text);
}
