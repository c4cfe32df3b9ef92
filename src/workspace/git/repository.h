/* A repository on the host, and what can be learnt from its files without running git. */
#pragma once

#include "base/table.h"
#include "workspace/git/formats/config.h"
#include "workspace/git/formats/index.h"

struct link {
    const char *path;
    const char *target; /* NULL for a folder that could not be searched for links */
};
typedef LIST(struct link) link_list;

struct config_file {
    const char *path; /* NULL for the settings in the environment */
    config_list entries;
};

struct settings {
    config_list active;             /* with the includes whose condition holds */
    LIST(struct config_file) files; /* with every include */
};

/* The three folders are those of struct git_folders. */
struct repository {
    const char *top, *dir, *common;
    struct settings settings;
    struct index index;     /* only nested repositories, and files that have a secret's name */
    entry_list all_entries; /* once repository_entries has been called */

    bool points_back; /* see repository_points_back; asked only where a mount depends on it */
    bool trusted;     /* it is the user's own, and not one that a sandbox could have made */
    bool writable;    /* the command can write to `dir` */

    string_list hidden;     /* its hidden paths, from `top` */
    bool hides_tracked;     /* the index has one of them */
    struct table untracked; /* those that it lacks, as a set */
};

/* Whether git would take this folder for a repository's data. Errs toward yes. */
bool is_git_folder(struct arena *arena, const char *path);

/* The path that a .git, commondir or gitdir file names, as written; or NULL with errno set. */
const char *pointer_read(struct arena *arena, const char *path, const char *prefix);

/* Whether the repository's own files show that `top` is its work tree. */
bool repository_points_back(struct arena *arena, struct repository *repository);

const entry_list *repository_entries(struct arena *arena, struct repository *repository);

/* Whether the file holds just what the entry says, which only someone who read it can arrange. */
bool entry_matches(const struct index_entry *entry, size_t hash_size, const char *path);

/* Appends the folders in which `git status` would go on to run git. */
bool repository_nested(struct arena *arena, const char *top, const entry_list *entries,
                       string_list *nested, struct error *error);

/* The links in a folder of git's data that the host's git would write through. */
link_list links_in_data(struct arena *arena, const char *top);
