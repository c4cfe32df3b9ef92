#include "mcp/server.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "mcp/calls.h"
#include "mcp/describe.h"
#include "planner/planner.h"
#include "supervise/signals.h"

/*
 * The end of the input means that the client has gone. But `echo REQUEST | hutch mcp` should still
 * get its answer, so calls have this long to finish. Then they have as long to tidy up after a
 * signal, and their replies as long to be read.
 */
#define GRACE SECOND

struct server {
    struct loop loop;
    struct framer framer;
    struct protocol protocol;
    struct outbox outbox, warnings;
    struct calls calls;
    int signals;
    int64_t closing; /* NEVER while the input is open */
    int signal;      /* the one that stopped the server */
};

static void obey(struct server *server, const struct frame *frame, struct batch *batch)
{
    struct demand demand = protocol_read(&server->protocol, frame);
    demand.from.batch = batch;
    if (demand.kind == DEMAND_CANCEL)
        calls_cancel(&server->calls, demand.from.id);
    if (demand.kind == DEMAND_ANSWER)
        elicit_take_response(&server->calls.elicitation, &demand);
    server->calls.elicitation.questions.can_be_heard |= server->protocol.takes_requests;
    if (demand.kind == DEMAND_CALL)
        calls_add(&server->calls, &demand, frame->size);
    else if (demand.kind == DEMAND_OPEN)
        calls_open_sandbox(&server->calls, demand.from);
    else
        outbox_send(&server->outbox, batch, demand.reply);
}

static void obey_batch(struct server *server, const struct frame *frame)
{
    size_t count = json_array_size(frame->message);
    struct arena arena = {0};
    struct batch *batch = arena_alloc(&arena, sizeof *batch);
    *batch = (struct batch){json_array(), count, arena};
    for (size_t i = 0; i < count; i++)
        obey(server,
             &(struct frame){json_array_get(frame->message, i), .size = frame->size / count},
             batch);
}

static void take_bytes(struct server *server, const char *bytes, size_t size)
{
    for (struct frame frame; framer_next(&server->framer, &bytes, &size, &frame);
         frame_free(&frame))
        if (protocol_is_batch(&server->protocol, &frame))
            obey_batch(server, &frame);
        else
            obey(server, &frame, NULL);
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
    for (int signal; (signal = signals_next(server->signals, NULL));) {
        if (signal_cancels(signal))
            server->signal = signal;
        else if (signal == SIGTSTP)
            stop_self(false, NEVER); /* init holds the deadlines */
    }
}

/* Waits for something to happen, until `limit` at the latest, and deals with it. */
static bool take_turn(struct server *server, int64_t limit, struct error *error)
{
    struct loop *loop = &server->loop;
    struct pollfd input, output, warnings, signals;
    struct elicitation *elicitation = &server->calls.elicitation;
    if (server->protocol.takes_requests)
        elicit_by_request(elicitation, &server->outbox);
    questions_watch(&elicitation->questions, loop);
    bool reading = server->closing == NEVER && !outbox_is_full(&server->outbox);
    loop_watch(loop, &input, reading ? STDIN_FILENO : -1, POLLIN);
    loop_watch(loop, &output, server->outbox.broken ? -1 : server->outbox.fd,
               server->outbox.lines.size ? POLLOUT : 0);
    loop_watch(loop, &warnings, server->warnings.lines.size ? STDERR_FILENO : -1, POLLOUT);
    loop_watch(loop, &signals, server->signals, POLLIN);
    loop_wake_at(loop, limit);
    calls_watch(&server->calls, loop);
    if (!loop_wait(loop, error))
        return false;

    server->outbox.broken |= (output.revents & (POLLERR | POLLHUP | POLLNVAL)) != 0;
    outbox_flush(&server->outbox);
    outbox_flush(&server->warnings);
    if (signals.revents)
        read_signals(server);
    questions_serve(&elicitation->questions);
    /* First, so that a new call is not sent to a sandbox that has already died. */
    calls_serve(&server->calls);
    if (server->calls.live.address.name && live_is_over(&server->calls.live))
        server->signal = server->signal ?: SIGTERM;
    if (input.revents)
        read_input(server);
    return true;
}

static bool is_wanted(const struct server *server, int64_t limit)
{
    bool busy = server->closing == NEVER || server->calls.first || server->outbox.lines.size;
    return busy && !server->signal && !server->outbox.broken && clock_now() < limit;
}

static bool serve(struct server *server, struct error *error)
{
    bool ok = true;
    while (ok && is_wanted(server, server->closing))
        ok = take_turn(server, server->closing, error);

    int signal = server->signal ?: SIGHUP;
    int64_t last = server->closing = clock_now() + GRACE;
    calls_cancel_all(&server->calls, signal);
    while (ok && calls_are_running(&server->calls) && clock_now() < last)
        ok = take_turn(server, last, error);
    calls_close(&server->calls, signal);

    last = clock_now() + GRACE;
    while (ok && is_wanted(server, last))
        ok = take_turn(server, last, error);
    return ok;
}

/* With a name the sandbox is a live one too, for as long as the server runs. */
static bool take_name(struct calls *calls, struct invocation *invocation, struct arena *arena,
                      struct error *error)
{
    struct live *live = &calls->live;
    const struct plan *plan = calls->toolbox->plan;
    if (!invocation->live.name)
        return true;
    if (invocation->mcp.fresh)
        return fail(error, "--fresh keeps no sandbox that --name could name");
    *live = (struct live){invocation, plan, .log = calls->log, .is_in_server = true};
    live->supervisor =
        (struct supervisor){plan->spec, plan->context, .is_lasting = true, .shares_loop = true};
    if (live_listen(live, arena, error))
        return true;
    calls->unnamed = arena_printf(arena, "%s", error->text);
    return invocation->live.name == invocation->mcp.name_try;
}

/* With a name, a person may answer with `hutch ask`, whatever the client can do. */
static bool open_questions(struct calls *calls, struct toolbox *toolbox, struct error *error)
{
    struct questions *questions = toolbox->questions = &calls->elicitation.questions;
    const struct network_plan *network = toolbox->plan->network;
    if (!questions_open(questions, toolbox->invocation->ask_fd, error))
        return false;
    if (toolbox->joined)
        return questions_follow(questions, &toolbox->joined->address, error);
    if (calls->live.address.name && network && network->asks) {
        calls->live.supervisor.questions = questions;
        questions->can_be_heard = !toolbox->invocation->ask_fd;
    }
    return true;
}

bool server_run(struct invocation *invocation, struct arena *arena, int *exit_code,
                struct error *error)
{
    struct spec *spec = &invocation->spec;
    struct joined joined = {0};
    invocation->live.name = invocation->live.name ?: invocation->mcp.name_try;
    if (invocation->mcp.join && !join_sandbox(&joined, invocation, arena, error))
        return false;
    struct context context = context_here(arena, invocation);
    context_add_output(&context, arena, STDOUT_FILENO);
    context.shows_progress = false; /* nothing may wait for the reader of standard error */
    context.live_name = invocation->live.name;
    /* Opened first: a file must exist for the plan to guard it. */
    scoped_fd log =
        spec->log_file ? open_output_file(spec, &context, spec->log_file, O_APPEND, error) : -1;
    if (spec->log_file && log < 0)
        return fail_within(error, "--log");
    /* A joined sandbox has its own spec, so each job asks it to guard the file. */
    if (invocation->mcp.join)
        context_add_output(&context, arena, log);

    /* This may wait for systemd, which the loop must not. */
    if (!invocation->mcp.join && !limits_prepare(&spec->limits, error))
        return false;

    struct plan plan;
    struct toolbox toolbox = {&plan, invocation, invocation->mcp.join ? &joined : NULL};
    if (!plan_make(&plan, spec, &context, arena, error) || !toolbox_fill(&toolbox, arena, error))
        return false;
    toolbox.inherited = describe_inherited(&toolbox, arena);
    /* Every call plans anew. A `git init` in a subfolder must not move the workspace there. */
    spec->workspace.path = plan.workspace;

    scoped_fd signals = signals_open(error);
    if (signals < 0)
        return false;

    struct server server = {
        .loop = LOOP(arena),
        .framer = {.limit = MAX_MESSAGE_SIZE},
        .outbox = {.fd = STDOUT_FILENO},
        .warnings = {.fd = STDERR_FILENO, .broken = invocation->quiet},
        .protocol = {toolbox_list(&toolbox, arena), describe_server(&toolbox, arena)},
        .calls = {&toolbox, &server.outbox, &server.warnings, log},
        .signals = signals,
        .closing = NEVER,
    };
    bool ok = take_name(&server.calls, invocation, arena, error) &&
              open_questions(&server.calls, &toolbox, error) && serve(&server, error);
    if (toolbox.questions)
        elicit_close(&server.calls.elicitation);
    *exit_code = server.signal ? 128 + server.signal : 0;
    json_decref(server.protocol.tools);
    arena_free(&server.calls.live.arena);
    arena_free(&server.outbox.arena);
    arena_free(&server.warnings.arena);
    framer_free(&server.framer);
    return ok;
}
