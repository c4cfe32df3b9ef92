/* The command's descriptors 0, 1 and 2. None of the caller's own is ever handed in. */
#pragma once

#include "sandbox/sandbox.h"
#include "supervise/run.h"
#include "supervise/streams/input.h"
#include "supervise/streams/output.h"
#include "supervise/streams/terminal.h"

enum { OUTPUT_OUT, OUTPUT_ERR, OUTPUT_TERMINAL, OUTPUT_COUNT };

struct streams {
    struct input input;
    struct terminal terminal;
    struct output outputs[OUTPUT_COUNT];
    int writers[2];   /* the command's ends of the first two, until it has them */
    int via_terminal; /* which of those two the terminal's output stands for, or -1 */
};

enum { STREAM_EVENTS = 2 + 2 * OUTPUT_COUNT };

/* Fills in the launch's stdio and terminal. Call streams_close even if it fails. */
bool streams_open(struct streams *streams, enum run_streams mode,
                  const struct invocation *invocation, struct launch *launch, struct arena *arena,
                  struct error *error);

/* Once the sandbox stands. */
bool streams_connect(struct streams *streams, const struct sandbox *sandbox, struct error *error);

void streams_watch(const struct streams *streams, struct pollfd events[STREAM_EVENTS]);
void streams_serve(struct streams *streams, const struct pollfd events[STREAM_EVENTS]);

/* When the sandbox is gone. True if all output has reached the caller; else poll and call again. */
bool streams_drain(struct streams *streams);

/* Restores the terminal, and puts the account of the output into the result. */
void streams_close(struct streams *streams, struct result *result);
