/*
 * The pipes and listeners of finished jobs whose background processes live on. A server that a job
 * has started must neither block on its log nor die of SIGPIPE, so what it prints is read and
 * dropped.
 */
#pragma once

#include "supervise/loop.h"
#include "supervise/referrals.h"

/* Three for each job at most, and well within the usual limit of 1,024 open files. */
enum { MAX_LEFTOVERS = 510 };

struct leftover {
    struct pollfd event;
    bool is_listener;
};

struct leftovers {
    LIST(struct leftover) all;
};

/* Takes over the descriptor, unless it is -1. False if there is no room, and then it is closed. */
bool leftovers_add(struct leftovers *leftovers, struct arena *arena, int *fd, bool is_listener);

void leftovers_watch(struct leftovers *leftovers, const struct referrals *referrals,
                     struct loop *loop);
void leftovers_serve(struct leftovers *leftovers, struct referrals *referrals);
void leftovers_close(struct leftovers *leftovers);
