/*
 * HTTP/1 between the command and a key's server, in plain text. Nothing here reads or writes a
 * socket. A request is passed on only when the one before it has had its whole response.
 */
#pragma once

#include "proxy/keys/swap.h"

enum phase {
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_RESTING, /* its message of this turn is over, or is not yet due */
    PHASE_STREAM,  /* all the rest goes by: a WebSocket, or a body with no length */
};

/* One direction. The caller adds to `input`, and takes from `output` by resetting its size. */
struct half {
    enum phase phase;
    struct body body;
    struct buffer output;
    bool source_ended, is_cut; /* the caller sets these too. A cut is an end by a reset. */
    size_t size;
    char input[MAX_HEAD];
};

struct exchange {
    struct arena arena;
    struct turn turn;
    bool is_over; /* all that is left to do is to send the client its output */
    struct half up, down;
};

void exchange_start(struct exchange *exchange, const struct site *site);

/* Moves all that it can from input to output. */
void exchange_advance(struct exchange *exchange);

/* Answers in the server's place if it is not too late for that, and ends the exchange. */
void exchange_refuse(struct exchange *exchange, struct refusal refusal);

void exchange_free(struct exchange *exchange);
