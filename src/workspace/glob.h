/* Finding every path that a pattern matches. */
#pragma once

#include "base/arena.h"

enum { MAX_GLOB_NAMES = 63, MAX_GLOB_ENTRIES = 10 * 1000 * 1000 };

struct matches {
    string_list paths;  /* no link leads to their folders; nothing below a match is listed */
    string_list closed; /* folders that may hold a match but could not be read */
};

/*
 * Appends what `pattern` (see pattern.h) matches from `base`, which has no link in it. Only a name
 * without wildcards leads through a link or into a .git. It finds everything, or it fails.
 */
bool glob_search(struct arena *arena, const char *base, const char *pattern,
                 struct matches *matches, struct error *error);
