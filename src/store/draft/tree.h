/*
 * A tree of files that a sandbox may have shaped, or may be changing right now. Paths are relative
 * and clean, the top is "", and no link is ever followed. Failures are in errno alone.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/arena.h"

/* Neighbouring paths come one after another, so the last directory is kept open. */
struct tree {
    int root, dir;
    char dir_path[PATH_MAX];
};

bool tree_open(struct tree *tree, int at, const char *path);
void tree_close(struct tree *tree);

/* The directory that holds `path`, lent until the next call. */
int tree_parent(struct tree *tree, const char *path);

/* lstat. Where there is nothing, `status` is zeroed and that is no failure. */
bool tree_look(struct tree *tree, const char *path, struct stat *status);

/* Adds the names in a directory. One that has just gone away has none. */
bool tree_list(const struct tree *tree, struct arena *arena, const char *dir, string_list *names);

/* Removes `name` with all that is in it, whatever its modes and depth. It need not exist. */
bool remove_tree(int at, const char *name);

/* The bytes on disk, leaving out what cannot be read. */
unsigned long long tree_size(struct tree *tree, const char *dir);

/* Like strcmp, but whatever is in a directory comes straight after it. */
int path_order(const char *left, const char *right);

/* Sorts by path_order and drops repeats. */
void sort_names(string_list *names);

/* Whether `path` is `dir` or lies in it. */
bool lies_in(const char *path, const char *dir);
