/* The sandbox's own network: a loopback interface and nothing else. */
#pragma once

#include "sandbox/sandbox.h"

bool has_own_network(const struct plan *plan);

/* What is left to do: nothing, to raise loopback, or first to move to a new namespace. */
enum network_work { NETWORK_DONE, NETWORK_RAISE, NETWORK_MAKE };

bool make_network(const struct plan *plan, enum network_work work, struct error *error);

/* Listens on the plan's ports, in this process's network namespace. */
bool open_listeners(const struct plan *plan, struct sandbox *handles, struct error *error);

/* For a helper, which cannot come back. */
bool enter_network(const struct sandbox *sandbox, struct error *error);
