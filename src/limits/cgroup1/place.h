/* Where the caller's own cgroup lies in each hierarchy of cgroup v1. */
#pragma once

#include "base/arena.h"

struct cgroup1_place {
    unsigned long hierarchy;
    const char *path;
};

/*
 * Finds a controller's directory, if the caller may make a cgroup in it. `memberships` is the text
 * of /proc/self/cgroup. The error's code is ENOENT if this host does not mount the controller.
 */
bool cgroup1_find(struct arena *arena, const char *memberships, const char *controller,
                  struct cgroup1_place *place, struct error *error);

/* The two parsers behind it. The first gives the path within the hierarchy. */
bool cgroup1_membership(struct arena *arena, const char *memberships, const char *controller,
                        struct cgroup1_place *place);
const char *cgroup1_mounted_at(struct arena *arena, const char *mountinfo, const char *controller,
                               const char *cgroup);
