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
    int64_t last_look;
    int64_t look_before; /* while guards are being put back: the look before the last */
    bool has_looked, is_mending, has_failed, is_open;
    struct pollfd mounts; /* init's table of mounts, which has POLLPRI when one is dropped */

    struct arena arena;
    LIST(struct lapse) all; /* those that are not yet reported */
    bool has_more;
};

struct box;

/* When a job starts, and the guards are known to stand. */
void lapses_begin(struct lapses *lapses);

/* Neither of these two is for a time when the guards are being renewed. */
void lapses_watch(struct lapses *lapses, struct loop *loop);
void lapses_serve(struct box *box);

/* Takes one more look, unless the jobs so far were short. A look may start a renewal. */
void lapses_look(struct box *box);

/* After that renewal. `error` is NULL if it succeeded, and otherwise ends the box. */
void lapses_mended(struct box *box, const struct error *error);

/* Adds a note for each lapse that is over. */
void lapses_report(struct lapses *lapses, struct result *result);

void lapses_close(struct lapses *lapses);
