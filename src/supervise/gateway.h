/* The supervisor's record of what --allow-host, --publish and --reach let through and refuse. */
#pragma once

#include "proxy/proxy.h"

struct gateway {
    struct proxy proxy;
    struct arena arena;
    struct result record; /* what happened since the last report */
    string_list failures;
    int64_t give_up; /* on winding down; 0 until that has begun */
};

/* Call it when the proxy's descriptor has POLLIN at PROXY_SERVING. */
void gateway_serve(struct gateway *gateway);

/*
 * When the sandbox has ended, the proxy may hold bytes that the command took for sent. Gives the
 * descriptor to wait on until `give_up`, which is no later than `deadline`; or -1 if that is over.
 */
int gateway_wind_down(struct gateway *gateway, int64_t deadline);

/* Moves what was reached and refused since the last call into the result. */
void gateway_report(struct gateway *gateway, struct result *result);

/* Takes NULL. */
void gateway_close(struct gateway *gateway);
