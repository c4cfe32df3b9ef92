/* A stretch of someone else's bytes. It may hold NULs, and none need follow it. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *bytes;
    size_t size;
};

/* For "%.*s". */
#define SPAN_ARGUMENTS(span) (int)(span).size, (span).bytes

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* Ignores case, as host names, schemes and field names do. */
static inline bool span_same(struct span left, struct span right)
{
    return left.size == right.size && strncasecmp(left.bytes, right.bytes, left.size) == 0;
}

static inline bool span_is(struct span span, const char *text)
{
    return span_same(span, span_of(text));
}

/* Takes `size` bytes off the front. */
static inline struct span span_take(struct span *rest, size_t size)
{
    struct span front = {rest->bytes, size};
    *rest = (struct span){rest->bytes + size, rest->size - size};
    return front;
}

/* Takes everything before the first of the `stops`. */
static inline struct span span_take_until(struct span *rest, const char *stops)
{
    size_t size = 0;
    while (size < rest->size && !(rest->bytes[size] && strchr(stops, rest->bytes[size])))
        size++;
    return span_take(rest, size);
}

/* Takes `start` off the front if it is there. */
static inline bool span_skip(struct span *rest, const char *start)
{
    size_t size = strlen(start);
    if (rest->size < size || memcmp(rest->bytes, start, size) != 0)
        return false;
    span_take(rest, size);
    return true;
}

static inline struct span span_trim(struct span span)
{
    while (span.size && isspace((unsigned char)span.bytes[0]))
        span_take(&span, 1);
    while (span.size && isspace((unsigned char)span.bytes[span.size - 1]))
        span.size--;
    return span;
}

/* Whether every byte is one of `set`. */
static inline bool span_only(struct span span, const char *set)
{
    for (size_t i = 0; i < span.size; i++)
        if (!span.bytes[i] || !strchr(set, span.bytes[i]))
            return false;
    return true;
}

/* Whether every byte is ASCII that leaves a mark: no space, no control. */
static inline bool span_visible(struct span span)
{
    for (size_t i = 0; i < span.size; i++)
        if ((unsigned char)span.bytes[i] <= ' ' || (unsigned char)span.bytes[i] > '~')
            return false;
    return true;
}

/* Into an array, with a NUL. False if it does not fit. */
static inline bool span_copy(struct span span, char *text, size_t size)
{
    if (span.size >= size)
        return false;
    memcpy(text, span.bytes, span.size);
    text[span.size] = '\0';
    return true;
}

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SMALL_LETTERS "abcdefghijklmnopqrstuvwxyz"
#define LETTERS CAPITALS SMALL_LETTERS
#define BASE64 LETTERS DIGITS "+/"

/* The value of a hexadecimal digit, or -1. */
static inline int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (digit | 0x20) - 'a' + 10 : -1;
}
