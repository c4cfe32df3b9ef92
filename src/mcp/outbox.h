/* Replies on their way out. A client that stops reading must not stop the deadlines. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Starts as `{.fd = fd}`. */
struct outbox {
    int fd;
    struct letter *first, *last;
    size_t sent;    /* of the first */
    size_t waiting; /* bytes in all */
    bool broken;    /* nobody reads any more */
};

/* Takes over the message. */
void outbox_send(struct outbox *outbox, json_t *message);

/* Writes what can be written without waiting. */
void outbox_flush(struct outbox *outbox);

void outbox_free(struct outbox *outbox);
