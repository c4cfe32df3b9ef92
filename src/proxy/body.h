/* Where a request's body ends. Whatever follows it could be a request for another host. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum body_state {
    BODY_ENDED,
    BODY_COUNTED, /* `left` more bytes */
    BODY_CHUNK_START,
    BODY_CHUNK_SIZE,
    BODY_CHUNK_EXTENSION,
    BODY_CHUNK_DATA, /* `left` more bytes */
    BODY_CHUNK_END,
    BODY_TRAILER_START,
    BODY_TRAILER,
    BODY_LINE_FEED, /* and then `next` */
    BODY_MALFORMED,
};

/* The zero value is a body that has ended. */
struct body {
    enum body_state state, next;
    uint64_t left;
};

/* How many of the next bytes belong to the body, or -1 if it is malformed. */
ssize_t body_take(struct body *body, const char *bytes, size_t size);
