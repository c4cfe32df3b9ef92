/* One client of the relay, from its request to the last byte. Nothing here waits. */
#pragma once

#include "proxy/flow.h"
#include "proxy/http.h"

/* How long the relay waits, in nanoseconds. */
struct timeouts {
    int64_t head;   /* for the whole head of a request */
    int64_t dial;   /* for the broker's reply */
    int64_t idle;   /* for the next byte; not on a forwarded port that is open both ways */
    int64_t linger; /* for a client to close, after the last response */
};

enum stage {
    STAGE_READING, /* the head of the request */
    STAGE_ASKING,  /* `request` is ready for the broker */
    STAGE_DIALING,
    STAGE_OPEN,
    STAGE_ENDED,
};

struct connection {
    enum stage stage;
    const struct timeouts *timeouts;
    int64_t deadline;
    int client, server;
    struct flow up, down; /* to the server, and back */
    bool one_request;     /* only `body` goes up, and the rest is dropped */
    bool awaits_response; /* the head of the response is still to be rewritten */
    bool is_orphaned;     /* the sandbox has ended */
    struct body body;
    struct dial_request request;
    char up_bytes[FLOW_SIZE], down_bytes[FLOW_SIZE];
};

/* A client of a forwarded port gets that purpose. For the others the request decides. */
void connection_start(struct connection *connection, uint32_t id, int client,
                      const struct timeouts *timeouts);
void connection_forward(struct connection *connection, enum purpose purpose, uint32_t forward);

/* The events to poll for on `client` and on `server`. */
short connection_client_events(const struct connection *connection);
short connection_server_events(const struct connection *connection);

/* After any of those events. `pipe` is for flow_splice. */
void connection_advance(struct connection *connection, const int pipe[2]);

/* Takes `server`, which is -1 unless the target was reached. */
void connection_conclude(struct connection *connection, const struct dial_reply *reply, int server);

/* The sandbox has ended, so the connection lasts only until what came from there is sent. */
void connection_orphan(struct connection *connection);

/* When the deadline has passed. */
void connection_expire(struct connection *connection);
