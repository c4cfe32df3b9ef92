#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"

bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), wanted = strlen(end);
    return size >= wanted && same(text + size - wanted, end);
}

bool is_one_of(const char *name, const char *words)
{
    for (const char *word = words, *end; *word; word = end + (*end == ' ')) {
        end = strchrnul(word, ' ');
        bool any_end = end[-1] == '*';
        size_t size = (size_t)(end - word) - any_end;
        if (*word == *name && strncmp(name, word, size) == 0 && (any_end || !name[size]))
            return true;
    }
    return false;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!buffer->bytes || buffer->size + size >= buffer->capacity) {
        buffer->capacity = MAX(buffer->size + size + 1, MAX(2 * buffer->capacity, 128));
        char *larger = arena_alloc(buffer->arena, buffer->capacity);
        if (buffer->bytes)
            memcpy(larger, buffer->bytes, buffer->size);
        buffer->bytes = larger;
    }
    if (size)
        memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_add_text(buffer, arena_vprintf(buffer->arena, format, arguments));
    va_end(arguments);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->bytes ? buffer->bytes : "";
}

string_list text_split(struct arena *arena, const char *text, const char *separators)
{
    string_list pieces = {0};
    char *rest = arena_strdup(arena, text);
    for (char *piece; (piece = strsep(&rest, separators));)
        if (*piece)
            *list_push(arena, &pieces) = piece;
    return pieces;
}

const char *text_join(struct arena *arena, const string_list *pieces, const char *joint)
{
    struct buffer joined = {.arena = arena};
    each (piece, pieces) {
        if (piece != pieces->items)
            buffer_add_text(&joined, joint);
        buffer_add_text(&joined, *piece);
    }
    return buffer_text(&joined);
}

string_list list_copy(struct arena *arena, const string_list *list)
{
    string_list copy = {0};
    each (text, list)
        *list_push(arena, &copy) = arena_strdup(arena, *text);
    return copy;
}

bool list_has(const string_list *list, const char *text)
{
    each (item, list)
        if (same(*item, text))
            return true;
    return false;
}

const char *env_get(char *const *env, const char *name)
{
    size_t size = strlen(name);
    for (; env && *env; env++)
        if (**env == *name && strncmp(*env, name, size) == 0 && (*env)[size] == '=')
            return *env + size + 1;
    return NULL;
}

/* FNV-1a. Its low bits depend on the input's low bits alone, so the high ones are mixed in. */
uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t size)
{
    digest ^= 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return digest ^ digest >> 32;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t size = strlen(text);
    while (size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return text;
}

bool text_to_number(const char *text, uint64_t maximum, uint64_t *number)
{
    uint64_t value = 0;
    for (const char *digit = text; *digit; digit++)
        if (*digit < '0' || *digit > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *digit - '0', &value))
            return false;
    if (!*text || value > maximum)
        return false;
    *number = value;
    return true;
}

uint64_t text_field(const char *text, const char *key)
{
    size_t size = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, size) == 0 && (line[size] == ' ' || line[size] == '\t'))
            return strtoull(line + size, NULL, 10);
    }
    return 0;
}

size_t utf8_length(const char *bytes, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *unit = (const unsigned char *)bytes;
    if (size == 0 || unit[0] < 0x80)
        return size != 0;

    size_t length = unit[0] < 0xc0 ? 0 : unit[0] < 0xe0 ? 2 : unit[0] < 0xf0 ? 3 : 4;
    if (length == 0 || length > size || unit[0] > 0xf4)
        return 0;
    uint32_t point = unit[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((unit[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (unit[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

void buffer_add_utf8(struct buffer *buffer, const char *bytes, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t end = at;
        for (size_t length; (length = utf8_length(bytes + end, size - end));)
            end += length;
        buffer_add(buffer, bytes + at, end - at);
        if (end < size)
            buffer_add_text(buffer, "\xef\xbf\xbd");
        at = end + 1;
    }
}

/* The length of the character at `text` if a terminal would just show it, or else 0. */
static size_t printable_length(const char *text)
{
    const unsigned char *unit = (const unsigned char *)text;
    size_t length = utf8_length(text, strnlen(text, 4));
    bool control =
        unit[0] < 0x20 || unit[0] == 0x7f || (length == 2 && unit[0] == 0xc2 && unit[1] < 0xa0);
    /* U+2028..U+202E and U+2066..U+2069 break lines or reorder what follows them. */
    bool reorders = length == 3 && unit[0] == 0xe2 &&
                    ((unit[1] == 0x80 && unit[2] >= 0xa8 && unit[2] <= 0xae) ||
                     (unit[1] == 0x81 && unit[2] >= 0xa6 && unit[2] <= 0xa9));
    return control || reorders ? 0 : length;
}

static void add_escaped(struct buffer *out, const char *text, const char *also)
{
    while (*text) {
        size_t length = printable_length(text);
        if (length && !strchr(also, *text))
            buffer_add(out, text, length);
        else
            buffer_printf(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

const char *text_escape(struct arena *arena, const char *text)
{
    struct buffer out = {.arena = arena};
    add_escaped(&out, text, "");
    return buffer_text(&out);
}

const char *text_quote(struct arena *arena, const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+=/.,:@%";
    if (*text && !text[strspn(text, plain)])
        return text;
    if (!strchr(text, '\'') && same(text_escape(arena, text), text))
        return arena_printf(arena, "'%s'", text);

    struct buffer out = {.arena = arena};
    add_escaped(&out, text, "'\\");
    return arena_printf(arena, "$'%s'", buffer_text(&out));
}

enum { LONGEST_WORD = 63 };

/* Levenshtein's distance, one row at a time. */
static size_t edit_distance(const char *from, const char *to)
{
    size_t row[LONGEST_WORD + 1], size = strnlen(to, LONGEST_WORD);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*from) != to[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

const char *text_nearest(const char *word, const string_list *candidates)
{
    size_t size = strlen(word), best = MAX(2, size / 3) + 1;
    if (size > LONGEST_WORD)
        return NULL;

    const char *nearest = NULL;
    each (candidate, candidates) {
        size_t distance = edit_distance(word, *candidate);
        if (size >= 3 && starts_with(*candidate, word))
            distance = MIN(distance, 1);
        if (distance < best && distance < size) {
            best = distance;
            nearest = *candidate;
        }
    }
    return nearest;
}

void say(const char *format, ...)
{
    scoped_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *words = text_escape(&arena, arena_vprintf(&arena, format, arguments));
    va_end(arguments);

    const char *line = arena_printf(&arena, "hutch: %s\n", words);
    (void)write_all(STDERR_FILENO, line, strlen(line));
}
