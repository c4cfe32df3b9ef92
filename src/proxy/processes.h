/*
 * The start of the proxy's processes. Each is hutch started afresh, as `hutch proxy ROLE`, so that
 * the caller's variables and whatever else the supervisor has read are not in its memory.
 */
#pragma once

#include "plan/network.h"

/*
 * A process reads the network's plan from its channel. Then it sends a `struct error` that says why
 * it could not confine itself, or has no text. The relay sends one too, on the broker's channel.
 */
enum {
    CHANNEL_FD = 3,
    JOURNAL_FD = 4,        /* the broker's */
    USER_NAMESPACE_FD = 4, /* the publisher's */
    NET_NAMESPACE_FD = 5,
};

bool send_network_plan(int channel, const struct network_plan *network);

/* The command `hutch proxy`, which only hutch itself runs. */
int proxy_main(struct arena *arena, char *const *words);
