/* Decides what is hidden: whatever --hide matches, and the secrets that git does not have. */
#pragma once

#include "workspace/git/git.h"

struct found {
    string_list secrets;   /* files and links that have a secret's name */
    string_list nested;    /* each .git below the workspace's own folder */
    string_list closed;    /* folders that cannot be listed, and that the command could open */
    string_list dot_names; /* not paths: the names with a dot in the workspace's own folder */
};

/* The search for secret files that every run makes: level by level, and only so far. */
bool search_workspace(struct survey *survey, struct found *found);

bool hide_secrets(struct git *git, const struct found *found);

/* For --hide: whatever a pattern matches, whether or not git tracks it. */
bool hide_by_patterns(struct git *git);

/*
 * `rule` is the --hide that asks, or NULL; a later --ro or --rw of this very path keeps it visible.
 * `repository` (or NULL) is told, and `tracked` says whether its index has the path.
 */
bool hide(struct survey *survey, const char *path, const struct path_rule *rule,
          struct origin origin, struct repository *repository, bool tracked);
