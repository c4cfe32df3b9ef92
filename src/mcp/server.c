#include "mcp/server.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "mcp/describe.h"
#include "mcp/jobs.h"
#include "planner/planner.h"
#include "supervise/signals.h"

/*
 * The end of the input means that the client has gone. But `echo REQUEST | hutch mcp` should still
 * get its answer, so calls have this long to finish, and their replies as long again to be read.
 */
#define GRACE SECOND

/* A client that sends without reading is made to wait once this much is unread. */
enum { MAX_UNREAD = 64 << 20 };

struct server {
    struct framer framer;
    struct protocol protocol;
    struct outbox outbox;
    struct jobs jobs;
    int signals;
    int64_t closing; /* NEVER while the input is open */
    int signal;      /* the one that stopped the server */
};

static void obey(struct server *server, const struct frame *frame)
{
    struct demand demand = protocol_read(&server->protocol, frame);
    switch (demand.kind) {
    case DEMAND_NOTHING:
        break;
    case DEMAND_REPLY:
        outbox_send(&server->outbox, demand.reply);
        break;
    case DEMAND_CALL:
        jobs_add(&server->jobs, &demand, frame->size);
        break;
    case DEMAND_CANCEL:
        jobs_cancel(&server->jobs, demand.from.id);
        break;
    case DEMAND_OPEN:
        jobs_open_sandbox(&server->jobs, demand.from);
        break;
    }
}

static void take_bytes(struct server *server, const char *bytes, size_t size)
{
    for (struct frame frame; framer_next(&server->framer, &bytes, &size, &frame);) {
        obey(server, &frame);
        frame_free(&frame);
    }
}

static void read_input(struct server *server)
{
    char bytes[64 * 1024];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got > 0) {
        take_bytes(server, bytes, (size_t)got);
    } else if (got == 0 || (errno != EAGAIN && errno != EINTR)) {
        take_bytes(server, "\n", 1);
        server->closing = clock_now() + GRACE;
    }
}

static void read_signals(struct server *server)
{
    for (int signal; (signal = signals_next(server->signals));) {
        if (signal_cancels(signal))
            server->signal = signal;
        else if (signal == SIGTSTP)
            stop_self(false, NEVER); /* init holds the deadlines */
    }
}

enum { WATCH_INPUT, WATCH_OUTPUT, WATCH_SIGNALS, WATCH_JOBS };

/* Waits for something to happen, until `limit` at the latest, and deals with it. */
static bool take_turn(struct server *server, int64_t limit, struct error *error)
{
    bool reading = server->closing == NEVER && server->outbox.waiting < MAX_UNREAD;
    struct pollfd watch[WATCH_JOBS + MAX_JOB_FDS] = {
        [WATCH_INPUT] = {reading ? STDIN_FILENO : -1, POLLIN},
        [WATCH_OUTPUT] = {server->outbox.fd, server->outbox.waiting ? POLLOUT : 0},
        [WATCH_SIGNALS] = {server->signals, POLLIN},
    };
    size_t count = WATCH_JOBS + jobs_watch(&server->jobs, watch + WATCH_JOBS, &limit);
    if (poll(watch, count, clock_poll_timeout(limit)) < 0 && errno != EINTR)
        return fail_errno(error, "wait for the client");

    server->outbox.broken |= (watch[WATCH_OUTPUT].revents & (POLLERR | POLLHUP | POLLNVAL)) != 0;
    outbox_flush(&server->outbox);
    if (watch[WATCH_SIGNALS].revents)
        read_signals(server);
    /* First, so that a new call is not sent to a sandbox that has already died. */
    jobs_serve(&server->jobs);
    if (watch[WATCH_INPUT].revents)
        read_input(server);
    return true;
}

static bool is_wanted(const struct server *server, int64_t limit)
{
    bool busy = server->closing == NEVER || server->jobs.first || server->outbox.waiting;
    return busy && !server->signal && !server->outbox.broken && clock_now() < limit;
}

static bool serve(struct server *server, struct error *error)
{
    bool ok = true;
    while (ok && is_wanted(server, server->closing))
        ok = take_turn(server, server->closing, error);
    jobs_close(&server->jobs, server->signal ? server->signal : SIGHUP);

    int64_t last = clock_now() + GRACE;
    while (ok && is_wanted(server, last))
        ok = take_turn(server, last, error);
    return ok;
}

bool server_run(struct invocation *invocation, struct arena *arena, int *exit_code,
                struct error *error)
{
    struct spec *spec = &invocation->spec;
    struct context context = context_here(arena, invocation);
    /* Opened first: a file must exist for the plan to guard it. */
    scoped_fd log =
        spec->log_file ? open_output_file(spec, &context, spec->log_file, O_APPEND, error) : -1;
    if (spec->log_file && log < 0)
        return fail_within(error, "--log");

    struct plan plan;
    struct toolbox toolbox;
    if (!plan_make(&plan, spec, &context, arena, error) ||
        !toolbox_fill(&toolbox, &plan, invocation, arena, error))
        return false;
    /* Every call plans anew. A `git init` in a subfolder must not move the workspace there. */
    spec->workspace.path = plan.workspace;

    scoped_fd signals = signals_open(error);
    if (signals < 0)
        return false;

    struct server server = {
        .framer = {.limit = MAX_MESSAGE_SIZE},
        .outbox = {.fd = STDOUT_FILENO},
        .signals = signals,
        .closing = NEVER,
    };
    if (!jobs_open(&server.jobs, &toolbox, log, &server.outbox, error))
        return false;
    server.protocol.tools = toolbox_list(&toolbox, arena);
    server.protocol.instructions = describe_server(&plan, arena);

    bool ok = serve(&server, error);
    *exit_code = server.signal ? 128 + server.signal : 0;
    json_decref(server.protocol.tools);
    outbox_free(&server.outbox);
    framer_free(&server.framer);
    return ok;
}
