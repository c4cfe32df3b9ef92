/* The syntax of git's configuration files, and of the small files that name a folder. */
#pragma once

#include "base/text.h"

enum { MAX_CONFIG_SIZE = 16 << 20 };

/* `[section "subsection"] name = value`, with the section and the name in lower case. */
struct config_entry {
    const char *section, *subsection, *name; /* the subsection may be NULL */
    const char *value;                       /* NULL for a name that stands alone */
};
typedef LIST(struct config_entry) config_list;

/* Appends the entries. Stops with false where git would stop with "bad config line". */
bool gitconfig_parse(struct arena *arena, const char *bytes, size_t size, config_list *entries);

/* Appends text that git reads back as the same entry, or nothing if no line can have its name. */
void gitconfig_format(struct buffer *out, const struct config_entry *entry);

/* The same, from its parts. Appends nothing if `value` is NULL. */
void gitconfig_set(struct buffer *out, const char *section, const char *subsection,
                   const char *name, const char *value);

/* `key` is "section.name", or "section.SUBSECTION.name" where a "*" stands for any subsection. */
bool gitconfig_is(const struct config_entry *entry, const char *key);

/* The last value of a key, or NULL. A name that stands alone has the value "true". */
const char *gitconfig_value(const config_list *entries, const char *key);

/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
const char *after_prefix(const char *text, const char *prefix);

/* The path in a .git file (whose `prefix` is "gitdir: "), or in commondir or gitdir; or NULL. */
const char *pointer_parse(struct arena *arena, const char *bytes, size_t size, const char *prefix);
