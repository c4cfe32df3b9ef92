/* The proxy's processes, as the supervisor holds them. messages.h says what each one does. */
#pragma once

#include "base/helper.h"
#include "plan/network.h"
#include "sandbox/sandbox.h"

struct proxy {
    const struct plan *plan;
    struct helper broker, publisher;
    int control;                 /* to the broker and the relay, until proxy_attach */
    int journal;                 /* a copy of each `struct dial_reply`; does not block */
    int published[MAX_FORWARDS]; /* listeners on the host, until proxy_attach */
    size_t published_count;
};

/*
 * Binds the published ports, and leaves the processes to confine themselves while the sandbox is
 * built. Call proxy_stop even if this fails.
 */
bool proxy_start(struct proxy *proxy, const struct plan *plan, struct error *error);

/* Waits until they are confined, and hands the relay its listeners. */
bool proxy_attach(struct proxy *proxy, const struct sandbox *sandbox, struct error *error);

/* Kills and reaps them. */
void proxy_stop(struct proxy *proxy);
