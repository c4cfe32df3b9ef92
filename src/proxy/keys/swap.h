/* One request and its response: keys go into the first, and are taken out of the second. */
#pragma once

#include "base/text.h"
#include "proxy/http.h"
#include "proxy/keys/messages.h"

/* One text as the server knows it, and as the command does. */
struct secret {
    struct span outside, inside;
};

struct key {
    struct secret secret;
    grant_list grants; /* at least one */
};

/* The one server of a connection, with its keys alone. */
struct site {
    struct endpoint endpoint;
    LIST(struct key) keys;
    void (*report)(const struct key_report *report);
};

void site_report(const struct site *site, enum key_event event, const char *text,
                 const char *allow_with);

/* Starts as `{site}`. */
struct turn {
    const struct site *site;
    struct arena arena;
    LIST(struct secret) secrets; /* the keys, and the encodings in which they were sent */
    const char *method;
    bool is_old;       /* the client speaks HTTP/1.0 */
    bool has_body;     /* the request has */
    bool wants_socket; /* it asks for a WebSocket */

    /* Known with the final response. */
    bool lasts_to_end; /* it has no length */
    bool adds_chunks;  /* so it is sent on in chunks, by which the client can tell a cut */
    bool is_last;      /* of its connection */
};

/* An answer in the server's place. There is none if `status` is NULL. */
struct refusal {
    const char *status, *why;
};

/* Each takes a whole head, appends the one to send on to `out`, and says what body follows. */
struct refusal swap_request(struct turn *turn, struct span head, struct buffer *out,
                            struct body *body);
struct refusal swap_response(struct turn *turn, struct span head, struct buffer *out,
                             struct body *body);

/* In a piece of a response's body, whose size cannot change. */
void swap_in_place(const struct turn *turn, char *bytes, size_t size);

/* How much at the end of such a piece could be the start of a key. It depends on no key's bytes. */
size_t swap_undecided(const struct turn *turn, struct span piece);
