/* A job, with the supervisor that runs it: the server's, a new one, or a live sandbox's. */
#pragma once

#include "mcp/tools.h"
#include "supervise/supervisor.h"

/* It must not move once it has started. */
struct runner {
    struct job job;
    struct supervisor *supervisor; /* NULL until it starts */
};

/* Leaves a job that captures its output, and has no input. */
void runner_init(struct runner *runner, struct arena *arena);

/* The job may be finished on return. `shared` is the server's, which its owner serves. */
void runner_start(struct runner *runner, const struct toolbox *toolbox, struct supervisor *shared);

/* These do nothing for a runner that has not started. */
void runner_watch(struct runner *runner, struct loop *loop);
void runner_serve(struct runner *runner);
void runner_cancel(struct runner *runner, int signal, int64_t grace);

/* Adds the walls that a running job has hit to its result. A live sandbox's answer comes later. */
void runner_gather_news(struct runner *runner);

/* Once the loop has stopped and the shared supervisor is closed: finishes the job. */
void runner_close(struct runner *runner, int signal, struct result *last);

void runner_free(struct runner *runner);
