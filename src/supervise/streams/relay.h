/* A job's descriptors, and the bytes that pass between them and whoever asked for the job. */
#pragma once

#include "sandbox/sandbox.h"
#include "supervise/loop.h"
#include "supervise/streams/input.h"
#include "supervise/streams/output.h"
#include "supervise/streams/terminal.h"

enum route {
    ROUTE_NONE,  /* /dev/null; for the script, no descriptor */
    ROUTE_RELAY, /* to or from `fd`, through a pipe, or a terminal of the job's own if it is one */
    ROUTE_CAPTURE, /* into the result */
    ROUTE_MERGE,   /* for standard error: wherever standard output goes */
    ROUTE_DIRECT,  /* the command gets `fd` itself, and with it every right that it carries */
};

/* One of the job's descriptors. `fd` is borrowed until the job is finished. */
struct stream {
    enum route route;
    int fd;
    size_t limit;        /* of a capture; 0 for the spec's */
    struct buffer *copy; /* or NULL: gets the first MAX_COPY bytes of a capture, uncut */
    bool reads_ahead;    /* for relayed input: nobody wants what the command leaves */
    bool as_terminal;    /* for all three, relayed: the command gets a terminal whatever `fd` is */
};

/* A stretch of captured output that came from one stream, and ends at that count of its bytes. */
struct stretch {
    int output;
    uint64_t end;
};

enum { OUTPUT_OUT, OUTPUT_ERR, OUTPUT_TERMINAL, OUTPUT_COUNT };

/* Something of hutch's own that needs the terminal. It is told to `end` if the job ends first. */
struct interruption {
    void (*end)(void *data);
    void *data;
    bool takes_keys;
};

struct relay {
    bool is_open;
    struct input input;
    struct terminal terminal;
    enum sink_kind terminal_sink; /* if that is simulated */
    const struct interruption *interruption;
    struct output outputs[OUTPUT_COUNT];
    LIST(struct stretch) stretches; /* in the order of their arrival; the last may be missing */
    int writers[2];                 /* the command's ends of the first two, until it has them */
    int via_terminal;               /* which of those two the terminal's output stands for, or -1 */
};

/* Fills in the setup's descriptors and terminal. Call relay_close even if it fails. */
bool relay_open(struct relay *relay, const struct stream streams[JOB_FDS], const struct plan *plan,
                struct job_setup *setup, struct arena *arena, struct error *error);

/* Before any output is served: takes this in place of the spec's --max-output. */
void relay_limit(struct relay *relay, uint64_t max_output, bool is_interactive);

/* Once the job's process has its descriptors. */
void relay_connect(struct relay *relay);

/* Takes over the master of the job's terminal. */
void relay_take_terminal(struct relay *relay, int master);

/* The output waits until this is called with NULL. */
void relay_interrupt(struct relay *relay, const struct interruption *interruption);

void relay_watch(struct relay *relay, struct loop *loop);
void relay_serve(struct relay *relay);

/* When the command has ended: no more input is offered, and only what it has printed goes on. */
void relay_end(struct relay *relay);

/* After that: true if all the output has reached its reader. */
bool relay_drain(struct relay *relay, bool *has_moved);

/* Restores the terminal, and puts the account of the output into the result. */
void relay_close(struct relay *relay, struct result *result);
