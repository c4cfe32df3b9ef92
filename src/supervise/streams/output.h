/* One stream of the command's output, on its way to the caller. Nothing here waits for a reader. */
#pragma once

#include "supervise/loop.h"
#include "supervise/streams/capture.h"
#include "supervise/streams/escapes.h"

enum sink_kind { SINK_NONE, SINK_PIPE, SINK_SOCKET, SINK_OTHER };

enum { MAX_COPY = 8 << 20 };

struct output {
    int source; /* owned; does not block; -1 when there is no more */
    int sink;   /* borrowed */
    enum sink_kind kind;
    struct escapes *escapes; /* if it goes to a terminal */
    bool precedes_hutch;     /* hutch will add its own lines to the same pipe or file */
    struct capture capture;  /* with no limit, everything passes and nothing is kept */
    struct buffer *copy;     /* or NULL */

    struct captured account; /* complete once output_drain is true */
    int rest;                /* the source, if it was still open then. The caller closes it. */
    struct lines lines;      /* if it precedes hutch */
    int failure;             /* why the sink took no more, as an errno value */

    const char *pending;
    size_t pending_size, shown;
    char *buffer;
    bool sink_is_full, is_widened;
    bool is_held;       /* nothing more is read for now */
    uint64_t last_byte; /* how much of the stream is the command's own, once it has ended */
    struct pollfd source_event, sink_event;
};

void output_watch(struct output *output, struct loop *loop);
void output_serve(struct output *output);

/* For a terminal with nothing pending: see escapes_interject. */
void output_interject(struct output *output, const string_list *lines);

/* Moves a little of what is waiting, without a poll. */
void output_catch_up(struct output *output);

/* At the command's end. What is in the pipe by now is delivered, but not what a child adds. */
void output_end(struct output *output);

/* After that: moves all that it can. True if it is done. */
bool output_drain(struct output *output);

/* Drops what the reader has not taken. */
void output_abandon(struct output *output);
