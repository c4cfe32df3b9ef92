/* The two processes that make connections for the relay. Neither trusts what it says. */
#pragma once

#include "proxy/messages.h"
#include "proxy/policy.h"

/*
 * Whether a request of `size` bytes, as it came from the relay, may be dialed on the host's side.
 * Sets the reply's target if so, and its refusal if not. This looks nothing up.
 */
bool broker_admits(const struct network_plan *network, const struct dial_request *request,
                   size_t size, struct dial_reply *reply);

/* How a dialer finds the live sandboxes that --reach names. See control/control.h. */
struct services {
    const char *folder, *start;
    int proof; /* -1 if none is named */
};

/* On the host's network, until the relay is gone. Replies go to `supervisor` too. Signals must be
 * blocked. */
void broker_run(const struct network_plan *network, const struct services *services, int relay,
                int supervisor);

/* The same on the sandbox's network, for --publish. */
void publisher_run(const struct network_plan *network, int relay);

/* A dialer's work. Each connects to the reply's target, sets its kind, and gives a socket or -1. */
int dial_host(const struct network_plan *network, const struct dial_request *request,
              struct dial_reply *reply);
int dial_forward(struct dial_reply *reply, int64_t deadline);
int dial_reached(const struct network_plan *network, struct dial_reply *reply, int64_t deadline);
int dial_service(const struct services *services, struct dial_reply *reply, int64_t deadline);

/* ask.c. The second takes the place of dial_host, and takes a refusal of the broker's too. */
bool can_ask_about(const struct network_plan *network, const struct dial_reply *reply);
int dial_asking(const struct network_plan *network, const struct dial_request *request,
                int supervisor, struct dial_reply *reply);
