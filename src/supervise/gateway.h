/* The supervisor's record of what --allow-host, --publish and --reach let through and refuse. */
#pragma once

#include "proxy/proxy.h"
#include "supervise/ask/questions.h"
#include "supervise/box.h"

/* One that is about to take over, or one that only finishes the connections that it has. */
struct other_proxy {
    struct other_proxy *next;
    struct proxy proxy;
    struct pollfd event;
};

struct gateway {
    struct proxy proxy;
    struct other_proxy *retiring;
    struct keeper *keeper;       /* the box's */
    struct questions *questions; /* the supervisor's */
    struct arena arena;
    struct result record; /* what happened since the last report */
    string_list failures;
    int64_t give_up; /* on winding down; 0 until that has begun */
};

/*
 * Starts a proxy with a wider plan, from plan_widen, in a box that stands. No connection is lost.
 * When `box->widening` is NULL again, the box's plan has that network, or `widening_error` says why
 * not.
 */
bool gateway_widen(struct box *box, const struct plan *plan, struct error *error);

/* For those other proxies. */
void gateway_watch_others(struct box *box, struct loop *loop);
void gateway_serve_others(struct box *box);

/* Call it when the proxy's descriptor has POLLIN at PROXY_SERVING. */
void gateway_serve(struct gateway *gateway);

/*
 * When the sandbox has ended, the proxy may hold bytes that the command took for sent. Gives the
 * descriptor to wait on until `give_up`, which is no later than `deadline`; or -1 if that is over.
 */
int gateway_wind_down(struct gateway *gateway, int64_t deadline);

/* Moves what was reached and refused since the last call into the result. */
void gateway_report(struct gateway *gateway, struct result *result);

/* Ends every proxy that the box has. */
void gateway_close(struct box *box);
