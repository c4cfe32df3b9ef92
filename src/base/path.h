/* Paths as text. Nothing here touches the file system. */
#pragma once

#include "base/arena.h"

/* `name` below `dir`. An absolute `name` stands for itself. */
const char *path_join(struct arena *arena, const char *dir, const char *name);

/* An absolute path without ".", "..", or doubled and trailing slashes. */
const char *path_clean(struct arena *arena, const char *path);

/* The rest take clean, absolute paths. */

/* What is left of `path` below `dir`: "" if they are the same, NULL if it lies elsewhere. */
const char *path_below(const char *path, const char *dir);

static inline bool path_within(const char *path, const char *dir)
{
    return path_below(path, dir) != NULL;
}

/* Whether it is one of "/a /b/": a word that ends in a slash also stands for all below it. */
bool path_matches(const char *path, const char *words);

/* The parent of "/" is "/". */
const char *path_parent(struct arena *arena, const char *path);
const char *path_name(const char *path);

/* 0 for "/", 1 for "/usr". */
size_t path_depth(const char *path);
