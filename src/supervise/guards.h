/*
 * Bringing a standing sandbox's guards up to a newer plan. New secrets appear, and when the host
 * replaces a file the kernel drops the mount that covered it. Nothing is ever opened this way.
 */
#pragma once

#include "base/helper.h"
#include "base/table.h"
#include "sandbox/sandbox.h"

/* The first few guards that a renewal found missing, each with the age of the file in its place. */
struct gaps {
    struct gap {
        const struct mount *guard;
        int64_t age;
    } items[16];
    size_t count;
};

/* What cannot be read off the sandbox itself. */
struct guard_record {
    struct arena arena;
    /* A pin leaves no mark on its folder, so each pinned folder's inode number is kept, by path. */
    struct table pins;
    const char *files; /* the names and texts of the generated files, one after another */
};

/* Start with the zero value. It must not move. */
struct guards {
    struct gaps gaps; /* first, for it is the part that the helper sends back */
    struct guard_record standing;

    /* For a renewal. */
    struct guard_record wanted;
    const struct sandbox *sandbox;
    const struct plan *plan;
    bool has_new_files; /* only ever in a lasting sandbox, whose root is its own */
    struct helper helper;
};

/* For a sandbox that has just been built from this plan. */
void guards_remember(struct guards *guards, const struct sandbox *sandbox, const struct plan *plan);

/* Whether this mount is a guard, and a file lies open in its place. `age` is that file's. */
bool guard_has_lapsed(const struct sandbox *sandbox, const struct mount *mount, int64_t *age);

/* Starts the helper if anything is amiss, and otherwise only looks. */
bool guards_renew(struct guards *guards, const struct sandbox *sandbox, const struct plan *plan,
                  struct error *error);

/* Waits for the helper. The plan must last until then. */
bool guards_finish(struct guards *guards, struct error *error);

void guards_close(struct guards *guards);
