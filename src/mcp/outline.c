#include "mcp/outline.h"

#include <string.h>

#include "base/minmax.h"

static const char id_key[] = "\"id\":";
enum { ID_KEY_SIZE = sizeof id_key - 1 };

static void keep(struct outline *outline, char byte)
{
    if (!outline->has_id && outline->member_size < sizeof outline->member)
        outline->member[outline->member_size++] = byte;
}

static void end_member(struct outline *outline)
{
    outline->has_id = outline->member_size > ID_KEY_SIZE &&
                      outline->member_size < sizeof outline->member &&
                      memcmp(outline->member, id_key, ID_KEY_SIZE) == 0;
    if (!outline->has_id)
        outline->member_size = 0;
}

static void add_structure(struct outline *outline, char byte)
{
    bool opens = byte == '{' || byte == '[', closes = byte == '}' || byte == ']';
    bool blank = byte == ' ' || byte == '\t' || byte == '\r';
    if (outline->depth == 1 && (closes || byte == ','))
        end_member(outline);
    else if (outline->depth > 0 && !blank)
        keep(outline, byte);

    outline->in_string = byte == '"';
    outline->values += opens || byte == ',';
    outline->depth += opens;
    outline->depth -= closes && outline->depth > 0;
    outline->deepest = MAX(outline->deepest, outline->depth);
}

void outline_add(struct outline *outline, const char *bytes, size_t size)
{
    for (const char *byte = bytes; byte < bytes + size; byte++) {
        if (outline->in_string) {
            keep(outline, *byte);
            outline->in_string = outline->escaped || *byte != '"';
            outline->escaped = !outline->escaped && *byte == '\\';
        } else {
            add_structure(outline, *byte);
        }
    }
}

json_t *outline_id(const struct outline *outline)
{
    if (!outline->has_id)
        return NULL;
    return json_loadb(outline->member + ID_KEY_SIZE, outline->member_size - ID_KEY_SIZE,
                      JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}
