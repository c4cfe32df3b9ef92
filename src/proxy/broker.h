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

/* On the host's network, until the relay is gone. Replies go to `journal` too. Signals must be
 * blocked. */
void broker_run(const struct network_plan *network, int relay, int journal);

/* The same on the sandbox's network, for --publish. */
void publisher_run(const struct network_plan *network, int relay);
