/* What may cross the network's wall. The planner writes this, and the broker holds to it. */
#pragma once

#include "proxy/host.h"

struct host_rule {
    struct endpoint endpoint; /* with no port, 80 and 443 */
    bool wildcard;            /* every name below the host, and not the host itself */
    bool mirror;              /* the caller's own index, which may have a private address */
    const char *origin;
};

/* Connections to `port` of one loopback are carried to `target`, on the other side of the wall. */
struct forward {
    uint16_t port;
    struct endpoint target;
    const char *origin;
};
typedef LIST(struct forward) forward_list;

/* The caller's own proxy. Its credentials are not here: every fork would have a copy. */
struct upstream {
    const char *variable; /* the one that names it, or NULL if there is none */
    struct endpoint endpoint;
};

enum { MAX_FORWARDS = 64 };

struct network_plan {
    LIST(struct host_rule) hosts;
    uint16_t proxy_port; /* inside; 0 if there are no hosts */

    /* The plan's `listen_ports` are those of `reach`, and then the proxy's. */
    forward_list reach, publish;

    struct upstream for_tunnels, for_plain;
    string_list no_proxy;
};

/* The value of an --allow-host. */
bool host_rule_parse(struct host_rule *rule, const char *text, struct error *error);

/* The first rule that allows the target, or NULL. This looks nothing up. */
const struct host_rule *policy_match(const struct network_plan *network,
                                     const struct endpoint *target);

/* Whether an allowed target may be reached at an address that it has resolved to. */
bool policy_allows_address(const struct network_plan *network, const struct endpoint *target,
                           const struct in6_addr *address);
