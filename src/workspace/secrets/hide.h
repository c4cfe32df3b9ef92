/* Hiding a path, and keeping count of what is hidden. */
#pragma once

#include "workspace/git/git.h"

struct hider {
    struct survey *survey;
    struct git *git;
    struct table hidden; /* plan->hidden, as a set */
};

struct hiding {
    const char *path;
    struct origin origin;
    const struct path_rule *rule;  /* the --hide that asks, or NULL */
    struct repository *repository; /* the one that must be told, or NULL */
    bool tracked;                  /* its index has the path */
};

/* Whether the path, or a folder above it, is hidden already. */
bool is_hidden(const struct hider *hider, const char *path);

/* A --ro or --rw that names the very path, and comes after the rule, keeps it visible. */
bool hide(struct hider *hider, struct hiding hiding);
