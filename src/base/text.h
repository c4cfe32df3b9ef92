/* Strings: building them, taking them apart, and showing untrusted ones safely. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/arena.h"

static inline bool same(const char *left, const char *right)
{
    return strcmp(left, right) == 0;
}

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *end);

/* Whether `name` is among the words, which are separated by spaces. A "*" may end a word. */
bool is_one_of(const char *name, const char *words);

/* A growing string, kept NUL-terminated: `struct buffer out = {.arena = arena};` */
struct buffer {
    struct arena *arena;
    char *bytes; /* NULL until something is added */
    size_t size, capacity;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
const char *buffer_text(const struct buffer *buffer);

/* The pieces between any of the separators, without the empty ones. */
string_list text_split(struct arena *arena, const char *text, const char *separators);
const char *text_join(struct arena *arena, const string_list *pieces, const char *joint);
string_list list_copy(struct arena *arena, const string_list *list); /* with its texts */
bool list_has(const string_list *list, const char *text);

/* The value of a variable in an environment, or NULL. `env` may be NULL too. */
const char *env_get(char *const *env, const char *name);

/* These continue a digest. It tells changes apart, but is no match for a forger. */
uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t size);

static inline uint64_t digest_text(uint64_t digest, const char *text)
{
    return digest_bytes(digest, text, strlen(text) + 1);
}

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* Decimal digits and nothing else, up to `maximum`. */
bool text_to_number(const char *text, uint64_t maximum, uint64_t *number);

/* The number after `key` at the start of a line, as in /proc/meminfo or memory.events; else 0. */
uint64_t text_field(const char *text, const char *key);

/* The length of the valid UTF-8 sequence that starts at `bytes`, or 0. */
size_t utf8_length(const char *bytes, size_t size);

/* Appends the bytes with U+FFFD in place of each one that is not valid UTF-8. */
void buffer_add_utf8(struct buffer *buffer, const char *bytes, size_t size);

/* For terminals: controls, direction overrides and invalid UTF-8 become \xNN. */
const char *text_escape(struct arena *arena, const char *text);

/* One word that a shell reads back as `text`. Safe on a terminal too. */
const char *text_quote(struct arena *arena, const char *text);

/* The candidate that `word` is most likely a misspelling of, or NULL. */
const char *text_nearest(const char *word, const string_list *candidates);

/* Prints "hutch: ..." as one escaped line on standard error. */
void say(const char *format, ...) PRINTF_LIKE(1);
