/* The parent is the cgroup in which this process may make leaves, and start processes in them. */
#pragma once

#include "base/arena.h"
#include "limits/cgroup2/bounds.h"

#define CGROUP2_ROOT "/sys/fs/cgroup"

enum parent_kind {
    PARENT_ROOT,   /* the root cgroup, with the caller in it: where there is no systemd */
    PARENT_SHARED, /* the caller's own parent: as root, on a desktop, and below `hutch scope` */
    PARENT_OWN,    /* the caller's cgroup, which was delegated: a service's or a container's */
    PARENT_SCOPE,  /* a scope that the user's systemd has yet to make: in a login */
};

struct parent {
    enum parent_kind kind;
    int dir;              /* until a scope is made, the cgroup of the user's systemd */
    struct bounds bounds; /* the caller's limits that a leaf here would not inherit */
    char enabled[128];    /* the controllers that its children had when it was prepared */
    const char *advice;   /* how to get a parent where none is found, or NULL */
};

/*
 * Changes nothing. On a host without cgroup v2 it takes one system call, and the error's code is
 * ENOENT. Close `dir` whatever the answer.
 */
bool parent_find(struct parent *parent, struct arena *arena, struct error *error);

/* Whether parent_enable would succeed for the parent with this `dir`, once it is prepared. */
bool cgroup_offers(int cgroup, const char *controller);

/* Makes the parent ready for leaves. This may move the process to another cgroup, for good. */
bool parent_prepare(struct parent *parent, struct arena *arena, struct error *error);

/* Gives the parent's children a controller, unless they have it. */
bool parent_enable(const struct parent *parent, const char *controller);

/*
 * systemd takes the cpu controller away from a slice when none of its own units needs it, which
 * would lift a limit in mid-run. The kernel refuses that while a child passes the controller on,
 * and cpu is one that a cgroup may pass on while it holds processes. So the leaf passes it on.
 */
bool keep_cpu_controller(int leaf);
