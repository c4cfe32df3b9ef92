/* Decides what is hidden: whatever --hide matches, and the secrets that git does not have. */
#pragma once

#include "workspace/git/git.h"
#include "workspace/secrets/search.h"

/* Loads the memory of earlier runs, and searches the workspace and the other folders shown. */
bool find_secrets(struct survey *survey, struct found *found);

/* Once the survey is complete: puts in the plan what later runs should recall. */
void update_memory(struct survey *survey);

bool hide_secrets(struct git *git, const struct found *found);

/* For --hide: whatever a pattern matches, whether or not git tracks it. */
bool hide_by_patterns(struct git *git);

/*
 * `rule` is the --hide that asks, or NULL; a later --ro or --rw of this very path keeps it visible.
 * `repository` (or NULL) is told, and `tracked` says whether its index has the path.
 */
bool hide(struct survey *survey, const char *path, const struct path_rule *rule,
          struct origin origin, struct repository *repository, bool tracked);
