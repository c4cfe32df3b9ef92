/*
 * A survey is the part of planning that reads the workspace. Whatever it reads there, an earlier
 * command may have written. Paths are the host's, and have no links in them unless a comment says
 * so.
 */
#pragma once

#include "base/walk.h"
#include "plan/builder.h"
#include "plan/workspace.h"
#include "workspace/memory.h"
#include "workspace/secrets/names.h"

struct survey {
    struct planner *planner;
    struct plan *plan;
    struct arena *arena;
    const char *workspace; /* with --workspace none, a path that nothing lies in */
    struct table named;    /* the paths that a --ro or --rw names, as a set */
    struct table hidden;   /* plan->hidden, as a set */
    string_list hook_path; /* the folders that git's hooks put in front of the PATH */
    struct secret_names names;
    struct memory old_memory, new_memory;
    size_t effort; /* spent on what a later run could recall, counted in folder entries */
    bool failed;   /* see survey_check_errno */
};

/*
 * Call this when looking at `path` has failed. Some errors describe the path, as ENOENT does. Any
 * other, such as EMFILE, leaves open whether it needs a guard, so the plan will fail.
 */
void survey_check_errno(struct survey *survey, const char *path);

void survey_note(struct survey *survey, const char *format, ...) PRINTF_LIKE(2);

/* For a name to hide or guard that nothing has. */
void note_if_list(struct survey *survey, const char *name, struct origin origin);

/* Has later runs look at this secret or nested .git, wherever their own search goes. */
void survey_remember(struct survey *survey, const char *path);

/* Whether the command could change this path, given the mounts and guards so far. */
bool is_open(const struct survey *survey, const char *path);

/* The same, and the change would reach the host at once, and not only a draft. */
bool is_changed_for_good(const struct survey *survey, const char *path);

/* Makes a path read-only, because the host would run what it says. */
void freeze(struct survey *survey, const char *path, const char *reason);

struct watch *watch(struct survey *survey, enum watch_kind kind, const char *path,
                    const char *reason);

/* A path that the host follows is only as safe as every link and folder on its route. */

/* Where `path`, taken from `base`, leads. `path` may have links and ".." in it. */
struct walk route_find(struct survey *survey, const char *base, const char *path);

/* The same, and it will still lead there after the run, or to nothing if it does now. */
struct walk route_fix(struct survey *survey, const char *base, const char *path,
                      const char *reason);

/* The same, and what is there cannot be changed. */
struct walk route_freeze(struct survey *survey, const char *base, const char *path,
                         const char *reason);

/* Whether a sandbox could have made one of the links on the way. */
bool route_is_tainted(const struct survey *survey, const struct walk *route);
