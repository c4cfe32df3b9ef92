/* Git and diff read files that a command wrote, so they run in a sandbox, on copies in a stage. */
#pragma once

#include <signal.h>

#include "cli/draft/draft.h"

/* Where the sandbox sees the stage. It starts with the empty folders a and b. */
#define STAGE "/hutch-draft"

/* For the start of a script: git as it is for everyone, in the stage. */
#define IN_STAGE                                                                                   \
    "cd " STAGE " || exit 2\n"                                                                     \
    "export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_ATTR_NOSYSTEM=1\n"

/*
 * A folder that the sandbox can read whoever it runs as, inside one that nobody else can enter.
 * While it exists, signals wait, so that Ctrl-C leaves no copies of the user's files behind.
 */
struct stage {
    const char *outer, *path;
    int dir;
    sigset_t signals;
    string_list masked; /* files in the workspace that the sandbox sees as empty */
};

#define scoped_stage __attribute__((cleanup(stage_remove))) struct stage

/* Needs stage_remove whether or not it succeeds. */
bool stage_make(struct stage *stage, struct draft_request *request);
void stage_remove(struct stage *stage);

bool stage_write(const struct stage *stage, const char *name, const char *bytes, size_t size,
                 struct error *error);

/* The workspace is read-only, if it is there. The output ends with a NUL that is not counted. */
bool stage_run(const struct stage *stage, struct draft_request *request, const char *script,
               bool in_workspace, struct captured *output);
