/* The relay's loop: it accepts clients, sends their requests, and moves their bytes. */
#pragma once

#include "proxy/connection.h"
#include "proxy/policy.h"

enum { MAX_RELAY_LISTENERS = 2 * MAX_FORWARDS + 1 };

struct relay_sockets {
    int outward; /* to the broker */
    int inward;  /* to the publisher, or -1 if nothing is published */

    /* Those of --publish, then those of --reach, then the proxy's. None of them blocks. */
    int listeners[MAX_RELAY_LISTENERS];
    size_t publish_count, reach_count, listener_count;
    bool may_wait_for_person; /* for a reply on `outward` */
};

struct relay;

/* Takes all that the loop will need from the kernel. The relay lasts as long as the process. */
struct relay *relay_create(const struct timeouts *timeouts, struct error *error);

/* Returns when it has wound down, or the broker or publisher is gone. SIGPIPE must be blocked. */
void relay_run(struct relay *relay, const struct relay_sockets *sockets);
