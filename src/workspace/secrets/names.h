/* profiles/secrets.list, in a form that can be asked about every name in a large index. */
#pragma once

#include <stdint.h>

#include "base/arena.h"

struct name_set {
    string_list patterns;
    uint64_t starts, ends; /* a bit for each first letter; or for the last, after a leading star */
};

struct secret_names {
    struct name_set hide, show, copy, skip, shallow, first, last;
    struct name_set folders; /* of each FOLDER/NAME, */
    string_list in_folders;  /* and its NAME, at the same position */
};

void secret_names_load(struct secret_names *names, struct arena *arena);
bool name_set_has(const struct name_set *set, const char *name);

/* `folder` is the name of the one that the file lies in, or "". */
bool is_secret_name(const struct secret_names *names, const char *folder, const char *name);

/* The same, for the last two names of a path. */
bool is_secret_path(const struct secret_names *names, const char *path);
