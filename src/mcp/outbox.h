/* Replies on their way out. A client that stops reading must not stop the deadlines. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Starts as `{.fd = fd}`. */
struct outbox {
    int fd;
    struct reply *first, *last;
    size_t sent;    /* of the first */
    size_t waiting; /* bytes in all */
    bool broken;    /* nobody reads any more */
};

/* Takes over the message. */
void outbox_send(struct outbox *outbox, json_t *message);

/* A client that sends without reading is made to wait. */
static inline bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->waiting >= 64 << 20;
}

/* Writes what can be written without waiting. */
void outbox_flush(struct outbox *outbox);

void outbox_free(struct outbox *outbox);
