/* The files in profiles/, compiled in by scripts/embed. */
#pragma once

#include "base/arena.h"

struct data_file {
    const char *name, *text;
};

/* Ends with an entry whose name is NULL. A .list has lost its comments and empty lines. */
extern const struct data_file data_files[];

/* The text of "default.conf", say, or NULL. */
const char *data_text(const char *name);

typedef LIST(string_list) row_list;

/* A .list as rows of words. */
row_list data_rows(struct arena *arena, const char *name);
