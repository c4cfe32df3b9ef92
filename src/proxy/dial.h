/* A dialer's work: to reach a target that the broker has allowed, at an address that is too. */
#pragma once

#include "proxy/messages.h"
#include "proxy/policy.h"

/* Both set the verdict, and return the socket or -1. The target is the outcome's. */

int dial_host(const struct network_plan *network, const struct errand *errand,
              struct outcome *outcome);

/* For a forwarded port, whose target the caller named outright. */
int dial_forward(struct outcome *outcome, int64_t deadline);
