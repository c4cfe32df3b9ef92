/* A dialer's work: to reach a target that the broker has allowed, at an allowed address. */
#pragma once

#include "proxy/messages.h"
#include "proxy/policy.h"

/* Both connect to the reply's target, set the reply's kind, and return the socket or -1. */

int dial_host(const struct network_plan *network, const struct dial_request *request,
              struct dial_reply *reply);

/* For a forwarded port, whose target the caller named outright. */
int dial_forward(struct dial_reply *reply, int64_t deadline);
