/* The files that the host's tools run on their own, as profiles/autorun.list names them. */
#pragma once

#include "base/arena.h"

struct autorun {
    const char *name; /* of a file or a folder; "*" may start it */
    const char *file; /* what is run in that folder, or "" */
    const char *what; /* such as "agent settings" */
    const char *why;  /* such as "direnv runs it"; NULL if a change is not worth a note */
};
typedef LIST(struct autorun) autorun_list;

autorun_list autorun_load(struct arena *arena);

/* Whether the row is about the name of `size` bytes, in any letter case. */
bool autorun_matches(const struct autorun *row, const char *name, size_t size);

/* The first row that is, or NULL. */
const struct autorun *autorun_find(const autorun_list *rows, const char *name, size_t size);
