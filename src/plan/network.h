/* What may cross the network's wall. The planner writes this, and the proxy holds to it. */
#pragma once

#include <stdint.h>

#include "spec/spec.h"

enum { MAX_HOST = 253, HTTP_PORT = 80, HTTPS_PORT = 443 };

struct endpoint {
    char host[MAX_HOST + 1]; /* in lower case, with no trailing dot and no brackets */
    uint16_t port;           /* 0 if none was given */
};

struct host_rule {
    struct endpoint endpoint; /* with no port, 80 and 443 */
    bool wildcard;            /* every name below the host, and not the host itself */
    bool mirror;              /* the caller's own index, which may have a private address */
    const char *origin;
    bool has_key; /* on its port, or else on 443 */
};

/* Connections to `port` of one loopback are carried to `target`, on the other side of the wall. */
struct forward {
    uint16_t port;
    struct endpoint target;
    const char *origin;
    bool is_service; /* the target's host is the name of a live sandbox */
    bool is_picked;  /* any port will do, and the proxy writes here the one that it got */
};
typedef LIST(struct forward) forward_list;

/* The caller's own proxy. Its credentials stay in the environment, which init wipes. */
struct upstream {
    const char *variable; /* the one that names it, or NULL if there is none */
    struct endpoint endpoint;
};

enum { MAX_FORWARDS = 64 };

struct network_plan {
    LIST(struct host_rule) hosts;
    uint16_t proxy_port; /* inside; 0 if there are no hosts and no --ask */

    /* The plan's `listen_ports` are those of `reach`, and then the proxy's. */
    forward_list reach, publish;

    struct upstream for_tunnels, for_plain;
    string_list no_proxy;
    struct keys_plan *keys; /* NULL if there are none */

    const char *asks; /* the origin of --ask, or NULL. The broker only sees whether it is NULL. */
};
