/* What a plan knows about git: the repositories in reach, and what to look at after the run. */
#pragma once

#include "base/stamp.h"

enum watch_kind {
    WATCH_ABSENT, /* git would run what appears here, and no mount can cover what is not there */
    WATCH_BARE,   /* a folder that must not become a bare repository */
    WATCH_NOTED,  /* a change is worth a note */
};

struct watch {
    enum watch_kind kind;
    const char *path; /* on the host, without links */
    const char *reason;
    struct stamp before; /* for WATCH_NOTED */
};

/* Every plan with a workspace has one, whether or not that is a repository. */
struct git_plan {
    /* The workspace's git data lies outside it. Under a draft that data is read-only. */
    bool outside;

    LIST(struct repository *) repositories;
    string_list frozen; /* host paths that were made read-only because git runs what they say */
    LIST(struct watch) watches;
    struct git_survey *survey; /* the planner's own */
};

/* Whether this host path is, or lies in, one from which the host's git would run code. */
bool git_plan_guards(const struct git_plan *git, const char *path);
