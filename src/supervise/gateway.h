/* The supervisor's record of what --allow-host, --publish and --reach let through and refuse. */
#pragma once

#include "proxy/proxy.h"

struct gateway {
    struct proxy proxy;
    struct arena arena;
    struct result record; /* what happened since the last report */
    string_list failures;
};

/* Call it when the proxy's descriptor has POLLIN at PROXY_SERVING. */
void gateway_serve(struct gateway *gateway);

/* Moves what was reached and refused since the last call into the result. */
void gateway_report(struct gateway *gateway, struct result *result);

/* Takes NULL. */
void gateway_close(struct gateway *gateway);
