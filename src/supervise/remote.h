/*
 * A job in a live sandbox, as its caller sees it. The streams and the terminal are relayed here,
 * just as for a sandbox of our own, and only their inner ends go to the sandbox's supervisor. So
 * the job's results and job control are those of a run, and a slow reader holds up nobody else.
 */
#pragma once

#include "control/control.h"
#include "supervise/job.h"

/* The caller fills in the first two with control_find. It serves one job. */
struct remote {
    struct live_address address;
    int socket; /* -1 while it waits to try again */
    struct pollfd event;
    struct message request;
    int64_t retry_at;
    bool asks; /* the sandbox has --ask; known once the job has started */
};

struct supervisor;

/* These take the place of the supervisor's functions of the same names. */
void remote_add(struct supervisor *supervisor, struct job *job);
void remote_watch(struct supervisor *supervisor, struct loop *loop);
void remote_serve(struct supervisor *supervisor);
void remote_ask(struct supervisor *supervisor, enum request_kind kind, int64_t value);
void remote_cancel(struct supervisor *supervisor, int signal, int64_t grace);

/* For a shell. When the answer comes, its terminal is told of the walls that are new. */
void remote_ask_for_news(struct supervisor *supervisor);

/* The request for a job, less its streams. */
struct message remote_describe(const struct job *job, const struct context *context);
