/* The tool calls in progress: the budget, the queue, the audit trail and the replies. */
#pragma once

#include "live/live.h"
#include "mcp/background.h"
#include "mcp/elicit.h"
#include "mcp/outbox.h"
#include "mcp/protocol.h"
#include "mcp/tools.h"

/* Calls past MAX_RUNNING_JOBS wait their turn. These bound all that are not yet answered. */
enum { MAX_CALLS = 4096, MAX_CALL_BYTES = 256 << 20 };

/* The caller fills in the first four. It must not move once it has a call. */
struct calls {
    const struct toolbox *toolbox;
    struct outbox *outbox, *warnings;
    int log; /* borrowed, or -1 */

    struct live live;        /* the shared sandbox; with --fresh, each call has its own instead */
    struct tool_call *first; /* in the order of their arrival */
    const char *unnamed;     /* why --name-try gave it no name */
    struct backgrounds backgrounds;
    struct elicitation elicitation;
    uint64_t outputs_kept; /* how many files of cut output were written */
    size_t count, bytes, running;
    uint64_t accepted;
    bool is_stopping;
    int log_error; /* why the last line was not written, or 0 */
};

/* Each of these sends its reply, now or later. `size` is that of the message. */
void calls_add(struct calls *calls, const struct demand *demand, size_t size);
void calls_open_sandbox(struct calls *calls, struct address from);

/* The call gets SIGTERM, ends within a few seconds, and gets no reply. An id that is not in
 * progress is ignored. */
void calls_cancel(struct calls *calls, const json_t *id);

/* For a server that is stopping: gives the signal to the calls that run, and ends the others. */
void calls_cancel_all(struct calls *calls, int signal);

bool calls_are_running(const struct calls *calls);

void calls_watch(struct calls *calls, struct loop *loop);
void calls_serve(struct calls *calls);

/* Ends every sandbox, and answers what is left as cancelled by `signal`. */
void calls_close(struct calls *calls, int signal);
