/* profiles/secrets.list, in a form that can be asked about every name in a large index. */
#pragma once

#include <limits.h>

#include "base/arena.h"

struct name_pattern {
    const char *start, *end; /* around the star; `end` is NULL if there is none */
    size_t start_size, end_size;
};

struct name_set {
    LIST(struct name_pattern) patterns;
    bool may_start[UCHAR_MAX + 1], may_end[UCHAR_MAX + 1];
};

struct secret_names {
    struct name_set hide, show, skip, stop;
};

void secret_names_load(struct secret_names *names, struct arena *arena);
bool name_set_has(const struct name_set *set, const char *name);
bool is_secret_name(const struct secret_names *names, const char *name);
