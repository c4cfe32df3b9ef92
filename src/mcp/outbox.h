/* Lines on their way out. A client that stops reading must not stop the deadlines. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Starts as `{.fd = fd}`. */
struct outbox {
    int fd;
    struct arena arena;
    struct buffer lines; /* all that were queued since the client last caught up */
    size_t sent;
    bool broken; /* nobody reads any more */
};

/* The replies to a batch of messages go out together, when the last one is there. */
struct batch {
    json_t *replies;
    size_t awaited;
    struct arena arena; /* holds the batch itself */
};

/* Takes over the message, which is NULL for a request that gets no reply. `batch` may be NULL. */
void outbox_send(struct outbox *outbox, struct batch *batch, json_t *message);

/* A line for a person, as `say` prints it. It is dropped if many are waiting already. */
void outbox_say(struct outbox *outbox, const char *words);

/* A client that sends without reading is made to wait. */
static inline bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->lines.size >= 32 << 20;
}

/* Writes what can be written without waiting. */
void outbox_flush(struct outbox *outbox);
