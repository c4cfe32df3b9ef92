/*
 * What a plan under construction has at each path, so that no question about a path has to go
 * through all the mounts. Paths are clean and absolute. The index has every folder above them too.
 */
#pragma once

#include "base/table.h"

/* A path inside is marked with the kind of each mount that has it as its destination. */
#define MARK_OF(mount_kind) (1U << (mount_kind))

enum mark {
    MARK_ANY_MOUNT = 0xffff,
    MARK_GUARDED = 1 << 16,  /* inside: frozen or hidden */
    MARK_RULED = 1 << 17,    /* inside: the destination of a --ro, --rw or --tmpfs */
    MARK_SELECTED = 1 << 18, /* inside: a part of a toolchain that is to be shown */
    MARK_TAINTED = 1 << 19,  /* on the host: a folder that a sandbox can write to */
    MARK_BOUND = 1 << 20,    /* on the host: the source of a bind */
};

struct index_node {
    struct index_node *parent; /* NULL for "/" */
    const char *path;
    unsigned marks, marks_below; /* `marks_below` leaves out the node's own */
    size_t top;                  /* 1 + the position of the last file system mounted here, or 0 */
    struct source_use *uses;     /* the mounts that show this host path, the latest first */
};

struct source_use {
    size_t position;
    struct source_use *next;
};

/* Adds marks to a path, which is not copied. */
struct index_node *index_mark(struct arena *arena, struct table *index, const char *path,
                              unsigned marks);

/* The deepest path at or above `path` that has one of these marks, or NULL. */
const char *marked_above(const struct table *index, const char *path, unsigned marks);

/* Whether this very path has one of these marks, and whether one that lies below it has. */
bool marked_at(const struct table *index, const char *path, unsigned marks);
bool marked_below(const struct table *index, const char *path, unsigned marks);
