/* What the steps for git and for secrets share. Paths are the host's, and have no links in them. */
#pragma once

#include "plan/builder.h"
#include "plan/workspace.h"
#include "planner/planner.h"
#include "workspace/git/repository.h"
#include "workspace/secrets/memory.h"
#include "workspace/secrets/names.h"

enum { SEARCH_DEPTH = 3, SEARCH_FOLDERS = 150, MAX_HIDDEN = 10000, MAX_REPOSITORIES = 4096 };

/* A hidden path, for the repository that it lies in. */
struct covered {
    const struct repository *repository;
    const char *path;
    bool tracked;
};

struct git_survey {
    const char *workspace; /* with --workspace none, a path that nothing lies in */
    struct secret_names names;
    const char *memory_file;
    struct memory remembered, learnt;
    size_t effort; /* spent on what could have been remembered, in folder entries */
    string_list untracked, cleared; /* secrets to mark, and marks to clear */
    bool stored;
    struct error fault; /* see check_failure */

    /* What the search found. */
    string_list secrets, nested, closed;
    string_list dot_names; /* in the workspace's own folder */

    struct repository *own;         /* the workspace's, or NULL */
    config_list config, any_config; /* the system's and the user's, like a repository's */
    const char *user_folder;        /* $XDG_CONFIG_HOME/git, or NULL */
    size_t config_files;
    string_list lids; /* frozen folders in which a repository that is in use stays writable */
    LIST(struct covered) covered;
};

static inline struct git_survey *survey_of(const struct planner *planner)
{
    return planner->plan->git->survey;
}

/* git_routes.c */

struct route {
    const char *path;
    mode_t type;  /* 0 if nothing is there */
    bool steered; /* by a link that a sandbox could have made */
};

/*
 * After a call on `path` has failed. Unless errno is an answer, such as that nothing is there, a
 * guard may be missing, and the plan fails when plan_secrets ends.
 */
void check_failure(const struct planner *planner, const char *path);

/* Whether the command could change this path, given the mounts so far. */
bool is_open(const struct planner *planner, const char *path);

void freeze(struct planner *planner, const char *path, const char *reason);
struct watch *watch(struct planner *planner, enum watch_kind kind, const char *path,
                    const char *reason);

/* Where `path`, taken from `base`, leads the host's git. */
struct route route_find(struct planner *planner, const char *base, const char *path);

/* The same, and it will still lead there after the run, or to nothing if it does now. */
struct route route_fix(struct planner *planner, const char *base, const char *path,
                       const char *reason);

/* The same, and what is there cannot be changed. */
struct route route_freeze(struct planner *planner, const char *base, const char *path,
                          const char *reason);

/* git_config.c. Each also guards the files that it reads. */

bool load_repository_config(struct planner *planner, struct repository *repository);
bool load_user_config(struct planner *planner);

/* A configured path as git expands it. */
const char *configured_path(struct planner *planner, const char *value);

/* git_data.c */

/* The folder that TOP/.git stands for, or NULL. The way there is guarded. */
const char *locate_data(struct planner *planner, const char *top);
const char *locate_common(struct planner *planner, const char *dir);

bool is_under_lid(const struct planner *planner, const char *dir);
void guard_data(struct planner *planner, struct repository *repository);

/* git_outside.c */

/* Mounts the data of the workspace's repository, if it can be shown to belong to the workspace. */
void show_outside_data(struct planner *planner, struct repository *repository);

/* git_hooks.c */

/* Guards the hooks, and the programs that the configuration names. */
void guard_programs(struct planner *planner, const struct repository *repository);

/* Watches the files in the workspace from which other programs than git take commands. */
void watch_notable_files(struct planner *planner);

/* git_inside.c */

/* Sets git up inside, once it is known what is hidden. */
bool configure_git_inside(struct planner *planner);

/* git_tokens.c */

/* Shows a copy of the repository's configuration in its place, if that has credentials in it. */
void hide_git_tokens(struct planner *planner, const struct repository *repository);

/* git.c */

/* The innermost repository around `path`, or NULL. One that is not guarded yet is from now on. */
bool repository_around(struct planner *planner, const char *path, struct repository **found);

/* secrets.c */

bool is_hidden(const struct plan *plan, const char *path);

/* Hides a path, unless a --ro or --rw after `rule` names it. `rule` may be NULL. */
bool cover(struct planner *planner, const struct path_rule *rule, const char *origin,
           struct covered covered);

/* secrets_globs.c */

bool hide_by_rule(struct planner *planner, const struct path_rule *rule);

/* secrets_search.c */

bool search_workspace(struct planner *planner);

bool plan_git(struct planner *planner);
bool plan_secrets(struct planner *planner);
