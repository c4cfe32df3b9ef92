/* The files that the host's tools run on their own, as profiles/autorun.list names them. */
#pragma once

#include "base/arena.h"

struct autorun {
    const char *path; /* relative, of a file or a folder; a name in it may have one "*" */
    const char *what; /* such as "agent settings" */
    const char *why;  /* such as "direnv runs it"; NULL if a change is not worth a note */
};
typedef LIST(struct autorun) autorun_list;

autorun_list autorun_load(struct arena *arena);

/* Whether the first names of the two paths match, in any letter case. */
bool autorun_name_matches(const char *pattern, const char *path);

/* The row that a relative path lies in, at any depth, or NULL. `*end` is where its part ends. */
const struct autorun *autorun_find(const autorun_list *rows, const char *path, const char **end);

/* A file that a row with a `why` is about. */
struct autorun_file {
    const char *path;
    const struct autorun *row;
};
typedef LIST(struct autorun_file) autorun_files;

/* Those that may exist in a folder that has these names. */
autorun_files autorun_files_in(struct arena *arena, const autorun_list *rows, const char *folder,
                               const string_list *names);
