/* Where the caller's own cgroup lies in each hierarchy of cgroup v1. */
#pragma once

#include "spec/result.h"

struct cgroup1_place {
    const char *controller;
    unsigned long hierarchy;
    const char *cgroup; /* the path within the hierarchy, or NULL if this host has none */
    const char *dir;    /* where that is mounted, or NULL; cgroup1_find sets it */
};

/* Reads the caller's cgroup for the controller of each limit. */
void cgroup1_locate(struct arena *arena, struct cgroup1_place places[LIMIT_COUNT]);

/*
 * Finds a place's directory. True if the caller may make a cgroup in it. The error's code is ENOENT
 * if this host does not mount the controller.
 */
bool cgroup1_find(struct arena *arena, struct cgroup1_place *place, struct error *error);

/* The parsers behind them, for the text of /proc/self/cgroup and of /proc/self/mountinfo. */
struct cgroup1_place cgroup1_membership(struct arena *arena, const char *memberships,
                                        const char *controller);
const char *cgroup1_mounted_at(struct arena *arena, const char *mountinfo, const char *controller,
                               const char *cgroup);
