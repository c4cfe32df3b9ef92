/*
 * The search for files with a secret's name. The first one reads every folder of a tree. Later ones
 * check the stamps of the folders on record, and read only those that have changed or are new.
 */
#pragma once

#include "plan/builder.h"
#include "workspace/memory.h"
#include "workspace/secrets/names.h"

/* A tree of up to this many folders is covered whole, by every search. */
enum { SEARCH_FOLDERS = 2000 };

enum { SHALLOW = 3, ANY_DEPTH = UINT8_MAX, MAX_TOP_NAMES = 1000 };

/* Host paths without links, each listed once. */
struct found {
    string_list secrets;   /* files and links that have a secret's name */
    string_list closed;    /* folders that cannot be listed, and that the command could open */
    string_list too_large; /* the roots of the trees that were not covered whole */

    /* In the workspace alone. */
    string_list nested;    /* each .git below its own folder */
    string_list packages;  /* each node_modules, virtualenv and conda environment */
    string_list venvs;     /* the virtualenvs again, perhaps with repeats */
    string_list top_names; /* not paths: the names in its own folder */
    bool has_more_top_names;
    struct table listed; /* all those paths, as a set */
};

struct search {
    const struct plan *plan;
    struct arena *arena;
    struct error *error;
    const struct secret_names *names;
    struct memory *memory; /* its trees are brought up to date */
    struct found *found;
    bool may_assume, has_assumed; /* that the workspace is as its records say */
    size_t effort; /* spent on what a later run could recall, counted in folder entries */
};

/* Below this effort, searching again is cheaper than writing the memory's file. */
enum { EFFORT_WORTH_SAVING = 200 };

/* Searches `depth` levels below a folder, unless this search has been there already. */
bool search_tree(struct search *search, const char *root, uint8_t depth);

/* Adds a path to one of the lists in `found`. */
void search_add(struct search *search, string_list *list, const char *path);

/* roots.c: the workspace, with the current folder however large that is. */
bool search_workspace(struct search *search);

/* roots.c: the toolchains, the folders on PATH, and what --ro and --rw show. */
bool search_shown_folders(struct search *search, const struct planner *planner);

/* stamps.c: clears the stamp of each record whose folder has changed, and says whether any has. */
bool find_changed_folders(const struct searched_tree *tree);
