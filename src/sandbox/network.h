/* The sandbox's own network: a loopback interface and nothing else. */
#pragma once

#include "sandbox/sandbox.h"

bool has_own_network(const struct plan *plan);

/* Moves this process to a new network namespace. */
bool make_network(struct error *error);

bool raise_loopback(const struct plan *plan, struct error *error);

/* Lets the command listen on ports below 1024 of this process's network, given a /proc. */
void open_low_ports(int proc);

/* Listens on the plan's ports, in this process's network namespace. */
bool open_listeners(const struct plan *plan, struct sandbox *handles, struct error *error);
