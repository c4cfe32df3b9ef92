/*
 * Preparing: all that a sandbox needs written to hutch's store before it starts, and all that is
 * put in order afterwards. The plan says what that is, and is not changed.
 */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

/* What one sandbox holds in the store: its locks, and its draft. */
struct prepared;

/* Writes nothing yet. The plan must last until prepare_release. */
struct prepared *prepare_begin(const struct plan *plan, struct arena *arena);

enum progress {
    PROGRESS_DONE,
    PROGRESS_WAITING, /* call again when `fd` (or -1) has POLLIN, or `moment` (or NEVER) comes */
    PROGRESS_REPLAN,  /* the store has changed since planning: release this, and plan again */
    PROGRESS_FAILED,
};

struct wait {
    int fd;
    int64_t moment;
};

/* Does as much as can be done without waiting. Notes go to `result`. */
enum progress prepare_advance(struct prepared *prepared, struct wait *wait, struct result *result,
                              struct error *error);

/* Once it is done: the prepared root that the sandbox is to mount, or NULL. An image needs one. */
bool prepare_root(struct prepared *prepared, bool shows_cgroup, const char **root,
                  struct error *error);

/* Work that can be done while the sandbox is being built. */
void prepare_tidy(struct prepared *prepared);

/* Once it stands, with the descriptor of its root. Takes NULL. */
void prepare_attach(struct prepared *prepared, int root);

/* Under a draft's overlay: a command is about to rename something to this path of the workspace. */
void prepare_renames_to(struct prepared *prepared, const char *path);

/* For a lasting sandbox that stands: the socket of store/draft/holder.h, or -1. */
int prepare_listener(struct prepared *prepared);

/* Brings the draft's bases up to date before it is lent. */
void prepare_catch_up(struct prepared *prepared);

/* For a sandbox that has planned again before a job: what it hides now stays out of the diff. */
bool prepare_renew(struct prepared *prepared, const struct plan *newer, struct error *error);

/* In a sandbox that serves many jobs, after each one. */
void prepare_job_ended(struct prepared *prepared);

/*
 * Once the sandbox's processes are gone, a helper can do the slow part of prepare_release. Call
 * this again whenever the descriptor that it gives has POLLIN, until it gives -1. Takes NULL.
 */
int prepare_wind_down(struct prepared *prepared);

/* After the sandbox is gone, or in place of starting it, however far it got. Takes NULL. */
void prepare_release(struct prepared *prepared, struct result *result);
