/* A repository's data: where it is, and which parts of it stay read-only under --git rw. */
#pragma once

#include "workspace/git/git.h"

/* The reason that is given for these guards. */
extern const char git_data[];

/* The folder that TOP/.git stands for, or NULL. The way there is guarded. */
const char *locate_data(struct survey *survey, const char *top);

/* The common folder of a linked work tree's `dir`; for any other, `dir` itself. */
const char *locate_common(struct survey *survey, const char *dir);

/* Whether `dir` is read-only because it lies in another repository's modules/ or worktrees/. */
bool is_in_frozen_holder(const struct git *git, const char *dir);

void guard_data(struct git *git, struct repository *repository);
