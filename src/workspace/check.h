/* One review of the workspace: the tools that its checks share, and the checks. */
#pragma once

#include "spec/result.h"
#include "workspace/survey.h"

struct check {
    const struct plan *plan;
    struct result *result;
    struct arena *arena;
    struct table writable; /* the host folders that are mounted writable, once they are needed */
};

/* set_aside.c */

/* Whether a write to this host path went to a draft, and so is not there to be reviewed. */
bool is_drafted(const struct check *check, const char *path);

/* Whether a mount lets the command write to this host path, whatever guards lie on it. */
bool is_in_writable_mount(struct check *check, const char *path);

/* Gives the owner every right to a folder, which the command may have closed to hide something. */
bool open_up(struct arena *arena, int dir);

/*
 * Gives what is at `path` another name, with a note that ends in `danger`. There was no link on the
 * way to `path` before the run. If there is now, that link is renamed instead.
 */
void set_aside(struct check *check, const char *path, const char *danger);

/* With this as the danger, the new name gets another ending. */
extern const char link_in_git_data[];
#define SET_ASIDE_LINK ".set-aside~"

/* Each pair is a step of the survey, and the check that it prepares. */

/* autoruns.c. `top_names` are those in the workspace's own folder, or NULL if they are unknown. */
void watch_autoruns(struct survey *survey, const string_list *top_names);
void check_autoruns(struct check *check);

/* guarded_names.c */
bool guard_names(struct survey *survey);
void check_guarded_names(struct check *check);
void keep_from_host(struct check *check, const char *path, const char *origin);

/* shadows.c. `packages` are the folders that the search found packages in. */
void watch_path_folders(struct survey *survey, const string_list *packages);
void check_path_folders(struct check *check);

/* git/review.c */
void watch_guarded_entries(struct survey *survey);
void check_git(struct check *check);
