/* The search for secret files that every run makes: level by level, and only so far. */
#pragma once

#include "workspace/survey.h"

struct found {
    string_list secrets;   /* files and links that have a secret's name */
    string_list nested;    /* each .git below the workspace's own folder */
    string_list closed;    /* folders that cannot be listed, and that the command could open */
    string_list dot_names; /* not paths: the names with a dot in the workspace's own folder */
};

bool search_workspace(struct survey *survey, struct found *found);
