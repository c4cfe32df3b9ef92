/* From a stream of bytes to JSON messages, one on each line. */
#pragma once

#include "base/text.h"
#include "mcp/outline.h"

enum { MAX_MESSAGE_SIZE = 32 << 20, MAX_MESSAGE_DEPTH = 64, MAX_MESSAGE_VALUES = 100000 };

/* Starts as `{.limit = MAX_MESSAGE_SIZE}`, and must not move once it is used. */
struct framer {
    size_t limit;
    struct arena arena;
    struct buffer line; /* empty once the line is over the limit */
    size_t seen;
    struct outline outline;
};

/* One line. Free it with frame_free. */
struct frame {
    json_t *message; /* NULL if the line was refused, and then: */
    json_t *id;      /* what seems to be its id, or NULL */
    bool malformed;  /* as opposed to over a limit */
    struct error error;
    size_t size;
};

/*
 * Takes bytes off the front of `*bytes` until a line is complete, and then is true. Blank lines are
 * skipped.
 */
bool framer_next(struct framer *framer, const char **bytes, size_t *size, struct frame *frame);

void framer_free(struct framer *framer);
void frame_free(struct frame *frame);
