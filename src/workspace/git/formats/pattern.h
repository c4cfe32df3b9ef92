/* Patterns as .gitignore has them: wildcards stop at a slash, and a name of two stars does not. */
#pragma once

#include "base/arena.h"

bool pattern_matches(struct arena *arena, const char *pattern, const char *path, bool ignore_case);

/* A pattern that matches `path`, and fits on one line as one word. */
const char *pattern_escape(struct arena *arena, const char *path);
