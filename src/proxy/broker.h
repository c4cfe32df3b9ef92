/* The two processes that make connections for the relay. Neither trusts what it says. */
#pragma once

#include "proxy/messages.h"
#include "proxy/policy.h"

/*
 * Whether an errand of `size` bytes, as it came from the relay, may be dialed on the host's side.
 * Sets the outcome's target if so, and its refusal if not. This looks nothing up.
 */
bool broker_admits(const struct network_plan *network, const struct errand *errand, size_t size,
                   struct outcome *outcome);

/* On the host's network, until the relay is gone. Outcomes go to `journal` too. Signals must be
 * blocked. */
void broker_run(const struct network_plan *network, int relay, int journal);

/* The same on the sandbox's network, for --publish. */
void usher_run(const struct network_plan *network, int relay);
