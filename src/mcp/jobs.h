/* The tool calls in progress: the budget, the queue, the audit trail and the replies. */
#pragma once

#include <poll.h>

#include "mcp/outbox.h"
#include "mcp/protocol.h"
#include "mcp/tools.h"

/* Calls past MAX_RUNNING_CALLS wait their turn. These bound all that are not yet answered. */
enum { MAX_JOBS = 4096, MAX_JOB_BYTES = 256 << 20 };

struct jobs {
    const struct toolbox *toolbox;
    struct outbox *outbox;
    struct session *shared; /* NULL with --fresh, and after jobs_close */
    struct job *first;      /* in the order of their arrival */
    size_t count, bytes, running;
    uint64_t accepted;
    int log;       /* borrowed, or -1 */
    int log_error; /* why the last line was not written, or 0 */
};

bool jobs_open(struct jobs *jobs, const struct toolbox *toolbox, int log, struct outbox *outbox,
               struct error *error);

/* Each of these sends its reply, now or later. `size` is that of the message. */
void jobs_add(struct jobs *jobs, const struct demand *demand, size_t size);
void jobs_open_sandbox(struct jobs *jobs, struct address from);

/* The call ends and gets no reply. An id that is not in progress is ignored. */
void jobs_cancel(struct jobs *jobs, const json_t *id);

enum { MAX_JOB_FDS = MAX_RUNNING_CALLS + 1 };

/* Call jobs_serve when one of the descriptors that this counts is ready, or `moment` comes. */
size_t jobs_watch(const struct jobs *jobs, struct pollfd *watch, int64_t *moment);
void jobs_serve(struct jobs *jobs);

/* Ends every sandbox, and answers what is left as cancelled by `signal`. */
void jobs_close(struct jobs *jobs, int signal);
