/* The nest is the cgroup in which this process may make leaves, and start processes in them. */
#pragma once

#include "limits/cgroup2/ceiling.h"

enum nest_kind {
    NEST_ROOT,   /* the caller is in the root cgroup, as where there is no systemd */
    NEST_BESIDE, /* the caller's parent: as root, on a desktop, and below `hutch scope` */
    NEST_WITHIN, /* the caller's own, which was delegated: a service's or a container's */
    NEST_SCOPE,  /* one that the user's systemd has yet to make: in a login */
};

struct nest {
    enum nest_kind kind;
    int dir;                /* until a scope is made, the cgroup of the manager */
    struct ceiling ceiling; /* the caller's limits that do not reach a leaf by themselves */
    char enabled[128];      /* the controllers that its children had, once prepared */
};

#define scoped_nest __attribute__((cleanup(nest_close))) struct nest

/*
 * Changes nothing. On a host without cgroup v2 it takes one system call, and the error's code is
 * ENOENT. Close the nest whatever the answer.
 */
bool nest_find(struct nest *nest, struct error *error);

/* Whether nest_enable would succeed, once the nest is prepared. */
bool nest_offers(const struct nest *nest, const char *controller);

/* Makes the nest ready for leaves. This may move the process to another cgroup, for good. */
bool nest_prepare(struct nest *nest, struct error *error);

/* Gives the nest's children a controller, unless they have it. */
bool nest_enable(const struct nest *nest, const char *controller);

/* Has a leaf pass the cpu controller on, switching it on again above if it was just taken away. */
bool nest_pin_cpu(int leaf);

void nest_close(struct nest *nest);
