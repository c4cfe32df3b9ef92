/*
 * A side is the workspace on the host, or a draft's files. A sandbox may have shaped it, or may be
 * changing it right now. Paths are relative and clean, the top is "", and no link is ever followed.
 * Failures are in errno alone.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/arena.h"

/* A directory beyond either limit is not entered. Walking a tree costs its depth squared. */
enum { LONGEST_PATH = 32 * 1024, DEEPEST_PATH = 2047 };

bool is_too_deep(const char *dir);

/* Neighbouring paths come one after another, so the last directory is kept open. */
struct side {
    int root, dir;
    char *dir_path;
};

bool side_open(struct side *side, int at, const char *path);
void side_close(struct side *side);

/* Also for a path that is too long for one system call. */
int side_open_path(const struct side *side, const char *path, int flags);

/* The directory that holds `path`, lent until the next call. */
int side_parent(struct side *side, const char *path);

/* lstat. Where there is nothing, `status` is zeroed and that is no failure. */
bool side_look(struct side *side, const char *path, struct stat *status);

/* Adds the names in a directory. One that has just gone away, or is too deep, has none. */
bool side_list(const struct side *side, struct arena *arena, const char *dir, string_list *names);

/* Removes `name` with all that is in it, whatever its modes and depth. It need not exist. */
bool remove_all(int at, const char *name);

/* The bytes on disk, leaving out what cannot be read. */
unsigned long long side_size(struct side *side, const char *dir);

/* Like strcmp, but whatever is in a directory comes straight after it. */
int path_order(const char *left, const char *right);

/* Sorts by path_order and drops repeats. */
void sort_names(string_list *names);

/* Whether `path` is `dir` or lies in it. */
bool lies_in(const char *path, const char *dir);
