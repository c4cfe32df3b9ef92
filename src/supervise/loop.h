/*
 * The one place where a supervisor waits. In each turn every part says what it is waiting for, the
 * loop waits for the first of those, and then each part serves what has come. No part waits itself.
 */
#pragma once

#include <poll.h>

#include "base/arena.h"
#include "base/clock.h"

struct loop {
    struct arena *arena;
    LIST(struct pollfd) events;
    LIST(struct pollfd *) owners;
    int64_t moment;
};

#define LOOP(arena) ((struct loop){(arena), .moment = NEVER})

/* loop_wait fills in `event`, which must stay in place until then. A negative `fd` is left out. */
void loop_watch(struct loop *loop, struct pollfd *event, int fd, short events);

/* Makes loop_wait return at that moment at the latest. */
void loop_wake_at(struct loop *loop, int64_t moment);

/* Waits, and then forgets what it was asked to wait for. */
bool loop_wait(struct loop *loop, struct error *error);

/* What happened to a descriptor in the last turn. It tells once, so nothing is served twice. */
static inline short loop_take(struct pollfd *event)
{
    short happened = event->revents;
    event->revents = 0;
    return happened;
}
