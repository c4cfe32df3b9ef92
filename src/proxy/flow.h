/* One direction of a connection: the bytes that were read from one socket for another. */
#pragma once

#include "proxy/span.h"

enum { FLOW_SIZE = 64 * 1024 };

/* The bytes from `start` to `ready` are to be sent, and those from there to `end` looked at. */
struct flow {
    char *bytes; /* FLOW_SIZE of them */
    size_t start, ready, end;
    bool source_ended;
    bool is_cut;    /* the source was reset, so its end must not be passed on as a clean one */
    int sink_error; /* an errno value. From then on, what is ready is dropped */
    bool finished;  /* the source has ended, and the sink has been given all that came */
};

/*
 * For each socket that the relay is to get. Closing it then resets the connection, even if the
 * relay is killed, until flow_send has passed on a whole stream.
 */
bool prepare_socket(int socket);

static inline bool flow_has_ready(const struct flow *flow)
{
    return flow->start < flow->ready;
}

/* Nothing is read while the sink is behind, which slows the source to its pace. */
static inline bool flow_wants_input(const struct flow *flow)
{
    return !flow->source_ended && !flow_has_ready(flow);
}

static inline struct span flow_held(const struct flow *flow)
{
    return (struct span){flow->bytes + flow->ready, flow->end - flow->ready};
}

/* Reads until `limit` bytes are held. Returns whether any came. */
bool flow_receive(struct flow *flow, int source, size_t limit);

/* Puts `text`, ready to be sent, in place of the first `size` bytes held. It must fit. */
void flow_replace(struct flow *flow, size_t size, struct span text);

/* Sends what is ready, as far as the sink takes it, and after the last byte a clean end. */
void flow_send(struct flow *flow, int sink);

/*
 * Moves bytes that need no look through an empty pipe, without copying them. What the sink does not
 * take becomes ready, so the pipe is empty again and one serves every flow. Returns whether any
 * came.
 */
bool flow_splice(struct flow *flow, int source, int sink, const int pipe[2]);
