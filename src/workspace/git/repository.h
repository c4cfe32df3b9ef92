/* A repository on the host, and what can be learnt from its files without running git. */
#pragma once

#include "workspace/git/formats/config.h"
#include "workspace/git/formats/index.h"

struct link {
    const char *path;
    const char *target; /* NULL for a folder that could not be searched for links */
};
typedef LIST(struct link) link_list;

/* Paths have no links in them. */
struct repository {
    const char *top;    /* the work tree */
    const char *dir;    /* has HEAD and the index */
    const char *common; /* has the objects and the configuration; `dir`, but for a linked tree */

    config_list config;     /* with the includes whose condition holds */
    config_list any_config; /* with all of them */

    struct index index; /* only the entries that every run needs */
    bool index_is_sound;
    bool index_is_settled; /* it cannot change without a new stamp */
    bool sparse;
    entry_list all_entries; /* once repository_entries has been called */

    bool points_back;   /* asked only of data that is to be mounted for it */
    bool trusted;       /* a sandbox did not simply make it up */
    bool writable;      /* its data, by the command */
    string_list nested; /* the work trees that its index named before the run */
    link_list links;    /* what repository_links gave before the run */
};

/* Whether git would take this folder for a repository's data. Errs toward yes. */
bool is_git_folder(struct arena *arena, const char *path);

/* The path that a .git, commondir or gitdir file names, as written; or NULL with errno set. */
const char *pointer_read(struct arena *arena, const char *path, const char *prefix);

/* Whether the repository's own files show that `top` is its work tree. */
bool repository_points_back(struct arena *arena, struct repository *repository);

const entry_list *repository_entries(struct arena *arena, struct repository *repository);

/* Whether the file holds just what the entry says, which only someone who read it can arrange. */
bool entry_matches(const struct index_entry *entry, const char *path);

/* Appends the folders in which `git status` would go on to run git. */
bool repository_nested(struct arena *arena, const char *top, const entry_list *entries,
                       string_list *nested, struct error *error);

/* The links in its data that the host's git would write through. */
link_list repository_links(struct arena *arena, const struct repository *repository);
