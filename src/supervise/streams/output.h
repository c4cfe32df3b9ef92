/* One stream of the command's output, on its way to the caller. Nothing here waits for a reader. */
#pragma once

#include <poll.h>

#include "supervise/streams/capture.h"

enum sink_kind { SINK_NONE, SINK_PIPE, SINK_SOCKET, SINK_OTHER };

/* Starts with `source`, `sink`, `kind` and the capture's arena set. */
struct output {
    int source; /* owned; does not block; -1 when there is no more */
    int sink;   /* borrowed */
    enum sink_kind kind;
    bool from_terminal;
    struct capture capture; /* with no limit, everything passes and nothing is kept */

    struct captured outcome; /* complete once output_is_done */
    int failure;             /* why the sink took no more, as an errno value */

    const char *pending;
    size_t pending_size, shown;
    char *buffer;
    bool sink_is_full, is_widened;
};

/* Fills in what to poll for: the source and the sink. */
void output_watch(const struct output *output, struct pollfd events[2]);
void output_serve(struct output *output, const struct pollfd events[2]);

/* Moves a little of what is waiting, without a poll. */
void output_catch_up(struct output *output);

/* For when no writer is left: moves all that it can. True if it is done. */
bool output_drain(struct output *output);

/* Drops what the reader has not taken. */
void output_abandon(struct output *output);
