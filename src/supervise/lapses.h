/*
 * A guard is a mount on a file, and not on its name. When the host saves a guarded file by putting
 * a new one in its place, the guard lapses. This puts it back while processes run inside, and keeps
 * an account of how long it was gone.
 */
#pragma once

#include "sandbox/sandbox.h"
#include "supervise/loop.h"

/* The zero value watches nothing. */
struct lapses {
    int64_t next_look; /* 0 while the sandbox is empty */
    int64_t last_look; /* when all was last known to be in order */
    bool has_looked, has_failed, is_open;
    struct pollfd mounts; /* init's table of mounts, which has POLLPRI when one is dropped */

    struct arena arena;
    LIST(struct lapse) all; /* those that are not yet reported */
    bool has_more;
};

struct box;

/* When a job starts, and the guards are known to stand. */
void lapses_begin(struct lapses *lapses);

void lapses_watch(struct lapses *lapses, struct loop *loop);

/* If a guard cannot be put back, this ends the box. */
void lapses_serve(struct box *box);

/* Takes one more look, unless the jobs so far were short, and adds a note for each lapse. */
void lapses_report(struct box *box, struct result *result);

void lapses_close(struct lapses *lapses);
