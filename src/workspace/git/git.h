/* Finds the repositories that the command can reach, and keeps it from planting code in them. */
#pragma once

#include "workspace/git/repository.h"
#include "workspace/survey.h"

enum { MAX_REPOSITORIES = 4096 };

/* What a survey has learnt about git so far. */
struct git {
    struct survey *survey;
    struct arena *arena;

    LIST(struct repository *) repositories;
    struct table by_top;    /* the same, by their work trees */
    struct repository *own; /* the workspace's, or NULL */

    struct settings user;    /* the system's and the user's */
    struct settings unused;  /* of the other work trees, whose tokens can be seen too */
    const char *user_folder; /* $XDG_CONFIG_HOME/git, or NULL */

    size_t config_files, config_bytes, config_entries; /* how many have been read */

    /* Sets of folders. Many work trees share one common folder, which is read only once. */
    struct table trees_listed, links_watched;
    struct table files_covered;  /* the files of settings that have a copy without tokens */
    struct table frozen_holders; /* each modules/ and worktrees/ that was made read-only */
};

/* `nested` has the path of each .git that the search found below the workspace. */
bool git_guard(struct git *git, const string_list *nested);

/* The innermost repository around `path`, or NULL. One that is not guarded yet is from now on. */
bool git_repository_around(struct git *git, const char *path, struct repository **found);

/* Generates git's configuration inside. Call it once every secret has been hidden. */
bool git_set_up_inside(struct git *git);
