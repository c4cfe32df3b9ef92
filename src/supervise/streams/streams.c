#include "supervise/streams/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"

/* One of the caller's descriptors. */
struct end {
    struct stat status;
    bool is_null, is_terminal;
};

static bool inspect(int fd, struct end *end, struct error *error)
{
    if (fstat(fd, &end->status) < 0)
        return fail_errno(error, "look at descriptor %d", fd);
    bool is_device = S_ISCHR(end->status.st_mode);
    end->is_null = is_device && end->status.st_rdev == makedev(1, 3);
    end->is_terminal = is_device && !end->is_null && isatty(fd);
    return true;
}

/* The command must own a pipe to open it again as /dev/stdout. */
static bool hand_over(int pipe, const struct plan *plan, struct error *error)
{
    const struct identity *id = &plan->identity;
    return id->host_uid == plan->caller.uid || fchown(pipe, id->host_uid, id->host_gid) == 0 ||
           fail_errno(error, "give a pipe to the workspace's owner");
}

static bool open_input(struct streams *streams, const struct end *end, struct launch *launch,
                       struct error *error)
{
    if (end->is_null || end->is_terminal) {
        launch->stdio[0] = end->is_null ? STDIO_NULL : STDIO_TERMINAL;
        return true;
    }
    if (!input_open(&streams->input, STDIN_FILENO, &end->status, error))
        return false;
    launch->stdio[0] = streams->input.reader;
    return hand_over(streams->input.reader, launch->plan, error);
}

static bool open_pipe(struct streams *streams, int index, struct launch *launch,
                      struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "make a pipe for the output");
    streams->outputs[index].source = ends[0];
    launch->stdio[1 + index] = streams->writers[index] = ends[1];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(error, "set up the pipe for the output");
    return hand_over(ends[0], launch->plan, error);
}

static bool open_output(struct streams *streams, int index, const struct end ends[3],
                        struct launch *launch, struct error *error)
{
    const struct spec *spec = launch->plan->spec;
    const struct end *end = &ends[1 + index];
    size_t limit = spec->max_output < UINT64_MAX && spec->max_output ? capture_limit(spec) : 0;

    if (end->is_null && !spec->result_file && !spec->log_file) {
        launch->stdio[1 + index] = STDIO_NULL;
    } else if (end->is_terminal) {
        launch->stdio[1 + index] = STDIO_TERMINAL;
        streams->outputs[OUTPUT_TERMINAL].capture.limit =
            launch->plan->context->command.interactive ? 0 : limit;
        if (streams->via_terminal < 0)
            streams->via_terminal = index;
    } else if (index == OUTPUT_ERR && !end->is_null &&
               end->status.st_ino == ends[1].status.st_ino &&
               end->status.st_dev == ends[1].status.st_dev) {
        launch->stdio[2] = launch->stdio[1]; /* 2>&1 keeps its order only through one pipe */
    } else {
        struct output *output = &streams->outputs[index];
        mode_t mode = end->status.st_mode;
        output->sink = 1 + index;
        output->kind = S_ISFIFO(mode) ? SINK_PIPE : S_ISSOCK(mode) ? SINK_SOCKET : SINK_OTHER;
        output->capture.limit = limit;
        return open_pipe(streams, index, launch, error);
    }
    return true;
}

static bool capture_output(struct streams *streams, struct launch *launch, struct error *error)
{
    streams->outputs[OUTPUT_OUT].capture.limit = capture_limit(launch->plan->spec);
    streams->outputs[OUTPUT_ERR].capture.limit = capture_limit(launch->plan->spec);
    return open_pipe(streams, OUTPUT_OUT, launch, error) &&
           open_pipe(streams, OUTPUT_ERR, launch, error);
}

static bool open_terminal(struct streams *streams, struct launch *launch, struct error *error)
{
    const int *stdio = launch->stdio;
    int fd = streams->via_terminal >= 0 ? 1 + streams->via_terminal : STDIN_FILENO;
    if (stdio[fd] != STDIO_TERMINAL)
        return true;

    struct terminal *terminal = &streams->terminal;
    if (!terminal_open(terminal, fd, stdio[0] == STDIO_TERMINAL && stdio[1] == STDIO_TERMINAL,
                       error))
        return false;
    launch->terminal = &terminal->inside;
    launch->window = &terminal->window;
    launch->in_background = !terminal->is_sole_user || !terminal_in_foreground(terminal);
    if (!launch->in_background)
        terminal_attach(terminal);
    return true;
}

bool streams_open(struct streams *streams, enum run_streams mode,
                  const struct invocation *invocation, struct launch *launch, struct arena *arena,
                  struct error *error)
{
    *streams = (struct streams){
        .input = INPUT_UNUSED,
        .terminal = TERMINAL_UNUSED,
        .writers = {-1, -1},
        .via_terminal = -1,
    };
    for (int i = 0; i < OUTPUT_COUNT; i++)
        streams->outputs[i] = (struct output){.source = -1, .sink = -1, .capture.arena = arena};
    if (mode == STREAMS_CAPTURED)
        return capture_output(streams, launch, error);

    struct end ends[3];
    for (int fd = 0; fd < 3; fd++)
        if (!inspect(fd, &ends[fd], error))
            return false;
    return open_input(streams, &ends[0], launch, error) &&
           (invocation->json ? capture_output(streams, launch, error)
                             : open_output(streams, OUTPUT_OUT, ends, launch, error) &&
                                   open_output(streams, OUTPUT_ERR, ends, launch, error)) &&
           open_terminal(streams, launch, error);
}

bool streams_connect(struct streams *streams, const struct sandbox *sandbox, struct error *error)
{
    fd_close(&streams->writers[OUTPUT_OUT]);
    fd_close(&streams->writers[OUTPUT_ERR]);
    if (streams->terminal.host < 0)
        return true;

    struct output *output = &streams->outputs[OUTPUT_TERMINAL];
    streams->terminal.master = sandbox->terminal;
    terminal_resize(&streams->terminal);
    output->sink = streams->terminal.host;
    output->kind = SINK_OTHER;
    output->from_terminal = true;
    output->source = fcntl(sandbox->terminal, F_DUPFD_CLOEXEC, 3);
    return output->source >= 0 || fail_errno(error, "connect the terminal");
}

void streams_watch(const struct streams *streams, struct pollfd events[STREAM_EVENTS])
{
    events[0] = input_watch(&streams->input);
    events[1] = terminal_watch(&streams->terminal);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_watch(&streams->outputs[i], &events[2 + 2 * i]);
}

void streams_serve(struct streams *streams, const struct pollfd events[STREAM_EVENTS])
{
    if (events[0].revents)
        input_serve(&streams->input);
    if (events[1].revents)
        terminal_serve(&streams->terminal);
    for (size_t i = 0; i < OUTPUT_COUNT; i++)
        output_serve(&streams->outputs[i], &events[2 + 2 * i]);
}

bool streams_drain(struct streams *streams)
{
    input_close(&streams->input);
    streams->terminal.has_hung_up = true;
    streams->terminal.key_count = 0;

    bool done = true;
    for (int i = 0; i < OUTPUT_COUNT; i++)
        done &= output_drain(&streams->outputs[i]);
    return done;
}

static struct captured account_of(const struct streams *streams, int index)
{
    const struct output *output =
        &streams->outputs[streams->via_terminal == index ? OUTPUT_TERMINAL : index];
    struct captured outcome = output->outcome;
    if (output->kind != SINK_NONE)
        outcome.size = 0;
    return outcome;
}

void streams_close(struct streams *streams, struct result *result)
{
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        struct output *output = &streams->outputs[i];
        result->reader_stalled |= output->sink_is_full;
        if (output->sink_is_full)
            result_note(result, "Some output was dropped, because its reader had stalled.");
        if (output->failure && output->failure != EPIPE && output->failure != ECONNRESET) {
            result_note(result, "Some output could not be written: %s.", strerror(output->failure));
            result->lost_output = true;
        }
        output_abandon(output);
    }
    result->out = account_of(streams, OUTPUT_OUT);
    result->err = account_of(streams, OUTPUT_ERR);

    fd_close(&streams->writers[OUTPUT_OUT]);
    fd_close(&streams->writers[OUTPUT_ERR]);
    input_close(&streams->input);
    terminal_close(&streams->terminal);
}
