#include "supervise/streams/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"

/* What the steps of relay_open share. */
struct opening {
    struct relay *relay;
    const struct stream *streams;
    const struct plan *plan;
    struct job_setup *setup;
    struct stat status[SCRIPT_FD]; /* of the descriptors that are relayed */
    int first_terminal;            /* which of those the job's own terminal stands for, or -1 */
    struct error *error;
};

static bool is_null(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3);
}

/* The command must own a pipe to open it again as /dev/stdout. */
static bool hand_over(const struct opening *opening, int pipe)
{
    const struct identity *id = &opening->plan->identity;
    return id->host_uid == opening->plan->caller.uid ||
           fchown(pipe, id->host_uid, id->host_gid) == 0 ||
           fail_errno(opening->error, "give a pipe to the workspace's owner");
}

static bool open_pipe(const struct opening *opening, int fd, size_t limit)
{
    struct output *output = &opening->relay->outputs[fd - 1];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(opening->error, "make a pipe for the output");
    output->source = ends[0];
    output->capture.limit = limit;
    opening->setup->fds[fd] = opening->relay->writers[fd - 1] = ends[1];
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(opening->error, "set up the pipe for the output");
    return hand_over(opening, ends[0]);
}

static bool relay_input(const struct opening *opening, bool is_terminal)
{
    struct input *input = &opening->relay->input;
    if (is_null(&opening->status[0]) || is_terminal) {
        opening->setup->fds[0] = is_terminal ? FD_TERMINAL : FD_NONE;
        return true;
    }
    if (!input_open(input, opening->streams[0].fd, &opening->status[0],
                    opening->streams[0].reads_ahead, opening->error))
        return false;
    opening->setup->fds[0] = input->reader;
    return hand_over(opening, input->reader);
}

static enum sink_kind sink_kind_of(const struct stat *status)
{
    return S_ISFIFO(status->st_mode)   ? SINK_PIPE
           : S_ISSOCK(status->st_mode) ? SINK_SOCKET
                                       : SINK_OTHER;
}

static bool relay_output(const struct opening *opening, int fd, bool is_terminal)
{
    const struct spec *spec = opening->plan->spec;
    const struct stat *status = &opening->status[fd], *out = &opening->status[1];
    struct relay *relay = opening->relay;
    int *inside = opening->setup->fds;
    size_t limit = spec->max_output < UINT64_MAX && spec->max_output ? capture_limit(spec) : 0;

    /* A record says how many bytes were written, so then they have to be counted. */
    if (is_null(status) && !is_terminal && !spec->result_file && !spec->log_file) {
        inside[fd] = FD_NONE;
    } else if (is_terminal) {
        inside[fd] = FD_TERMINAL;
        relay->outputs[OUTPUT_TERMINAL].capture.limit =
            opening->plan->context->command.interactive ? 0 : limit;
        if (relay->via_terminal < 0)
            relay->via_terminal = fd - 1;
    } else if (fd == 2 && !is_null(status) && status->st_ino == out->st_ino &&
               status->st_dev == out->st_dev) {
        inside[2] = inside[1]; /* 2>&1 keeps its order only through one pipe */
        relay->outputs[OUTPUT_OUT].precedes_hutch = true;
    } else {
        struct output *output = &relay->outputs[fd - 1];
        output->sink = opening->streams[fd].fd;
        output->precedes_hutch = fd == 2;
        output->kind = sink_kind_of(status);
        return open_pipe(opening, fd, limit);
    }
    return true;
}

/* /dev/tty has a number of its own, and only the kernel knows which terminal it leads to. */
static bool is_same_terminal(const struct opening *opening, int fd)
{
    int first = opening->first_terminal;
    unsigned one, other;
    return opening->status[first].st_rdev == opening->status[fd].st_rdev ||
           ioctl(opening->streams[first].fd, TIOCGDEV, &one) < 0 ||
           ioctl(opening->streams[fd].fd, TIOCGDEV, &other) < 0 || one == other;
}

/* A job has one terminal. Output for another goes through a pipe, and is filtered all the same. */
static bool relay_to_other_terminal(const struct opening *opening, int fd)
{
    struct output *output = &opening->relay->outputs[fd - 1];
    struct arena *arena = output->capture.arena;
    output->escapes = arena_alloc(arena, sizeof *output->escapes);
    output->escapes->allowed = opening->plan->spec->escapes;
    output->escapes->out.arena = arena;
    return relay_output(opening, fd, false);
}

static bool open_stream(struct opening *opening, int fd)
{
    const struct stream *stream = &opening->streams[fd];
    opening->setup->fds[fd] = stream->route == ROUTE_DIRECT ? stream->fd : FD_NONE;
    if (stream->route == ROUTE_MERGE)
        opening->setup->fds[fd] = opening->setup->fds[1];
    if (stream->route == ROUTE_CAPTURE) {
        opening->relay->outputs[fd - 1].copy = stream->copy;
        return open_pipe(opening, fd, stream->limit ?: capture_limit(opening->plan->spec));
    }
    if (stream->route != ROUTE_RELAY || fd == SCRIPT_FD)
        return true;

    struct stat *status = &opening->status[fd];
    if (fstat(stream->fd, status) < 0)
        return fail_errno(opening->error, "look at descriptor %d", stream->fd);
    bool is_terminal =
        stream->as_terminal || (S_ISCHR(status->st_mode) && !is_null(status) && isatty(stream->fd));
    if (is_terminal && opening->first_terminal < 0)
        opening->first_terminal = fd;
    if (is_terminal && !stream->as_terminal && !is_same_terminal(opening, fd))
        return relay_to_other_terminal(opening, fd);
    return fd == 0 ? relay_input(opening, is_terminal) : relay_output(opening, fd, is_terminal);
}

static bool open_terminal(const struct opening *opening)
{
    const int *inside = opening->setup->fds;
    int fd = 1 + opening->relay->via_terminal;
    bool is_sole_user = inside[0] == FD_TERMINAL && inside[1] == FD_TERMINAL;
    if (inside[fd] != FD_TERMINAL || opening->streams[fd].route == ROUTE_DIRECT)
        return true;
    struct terminal *terminal = &opening->relay->terminal;
    terminal->escapes.allowed = opening->plan->spec->escapes;
    terminal->escapes.out.arena = opening->relay->outputs[OUTPUT_TERMINAL].capture.arena;
    opening->relay->outputs[OUTPUT_TERMINAL].precedes_hutch = inside[2] == FD_TERMINAL;
    if (opening->streams[fd].as_terminal) {
        opening->relay->terminal_sink = sink_kind_of(&opening->status[fd]);
        return terminal_simulate(terminal, opening->streams[0].fd, opening->streams[fd].fd,
                                 &opening->setup->terminal, opening->error);
    }
    return terminal_open(terminal, opening->streams[fd].fd, is_sole_user, &opening->setup->terminal,
                         opening->error);
}

bool relay_open(struct relay *relay, const struct stream streams[JOB_FDS], const struct plan *plan,
                struct job_setup *setup, struct arena *arena, struct error *error)
{
    relay->is_open = true;
    relay->input = INPUT_UNUSED;
    relay->writers[OUTPUT_OUT] = relay->writers[OUTPUT_ERR] = relay->via_terminal = -1;
    for (int i = 0; i < OUTPUT_COUNT; i++)
        relay->outputs[i] = (struct output){-1, -1, .capture.arena = arena, .rest = -1};

    struct opening opening = {relay, streams, plan, setup, .first_terminal = -1, error};
    for (int fd = 0; fd < JOB_FDS; fd++)
        if (!open_stream(&opening, fd))
            return false;
    return open_terminal(&opening);
}

void relay_limit(struct relay *relay, uint64_t max_output, bool is_interactive)
{
    for (int i = 0; max_output && i < OUTPUT_COUNT - is_interactive; i++) {
        struct output *output = &relay->outputs[i];
        bool is_kept = output->kind == SINK_NONE && i != OUTPUT_TERMINAL;
        if (is_kept || max_output < UINT64_MAX)
            output->capture.limit = capture_limit(&(struct spec){.max_output = max_output});
    }
}

void relay_connect(struct relay *relay)
{
    fd_close(&relay->writers[OUTPUT_OUT]);
    fd_close(&relay->writers[OUTPUT_ERR]);
}

/* The output gets a copy, since it closes its source after the last byte: that hangs a pty up. */
void relay_take_terminal(struct relay *relay, int master)
{
    struct output *output = &relay->outputs[OUTPUT_TERMINAL];
    relay->terminal.master = master;
    terminal_resize(&relay->terminal);
    output->sink = relay->terminal.host;
    output->kind = relay->terminal_sink ?: SINK_OTHER;
    output->escapes = &relay->terminal.escapes;
    if ((output->source = fcntl(master, F_DUPFD_CLOEXEC, 3)) < 0)
        output->failure = errno;
}

void relay_interrupt(struct relay *relay, const struct interruption *interruption)
{
    relay->interruption = interruption;
    for (int i = 0; i < OUTPUT_COUNT; i++)
        relay->outputs[i].is_held =
            interruption && (i == OUTPUT_TERMINAL || relay->outputs[i].kind != SINK_NONE);
}

static void end_interruption(struct relay *relay)
{
    if (relay->interruption)
        relay->interruption->end(relay->interruption->data);
}

void relay_watch(struct relay *relay, struct loop *loop)
{
    input_watch(&relay->input, loop);
    if (!relay->interruption || !relay->interruption->takes_keys)
        terminal_watch(&relay->terminal, loop);
    for (int i = 0; i < OUTPUT_COUNT; i++)
        output_watch(&relay->outputs[i], loop);
}

static void add_stretch(struct relay *relay, int index)
{
    enum { MOST_STRETCHES = 4096 };
    const struct output *output = &relay->outputs[index];
    size_t count = relay->stretches.count;
    if (count && relay->stretches.items[count - 1].output == index)
        relay->stretches.items[count - 1].end = output->account.written;
    else if (count < MOST_STRETCHES)
        *list_push(output->capture.arena, &relay->stretches) =
            (struct stretch){index, output->account.written};
}

void relay_serve(struct relay *relay)
{
    if (loop_take(&relay->input.event))
        input_serve(&relay->input);
    if (loop_take(&relay->terminal.event))
        terminal_serve(&relay->terminal);
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        struct output *output = &relay->outputs[i];
        uint64_t before = output->account.written;
        output_serve(output);
        if (output->kind == SINK_NONE && output->account.written > before)
            add_stretch(relay, i);
    }
}

void relay_end(struct relay *relay)
{
    end_interruption(relay);
    input_close(&relay->input);
    relay->terminal.has_hung_up = true;
    relay->terminal.key_count = 0;
    for (int i = 0; i < OUTPUT_COUNT; i++)
        output_end(&relay->outputs[i]);
}

bool relay_drain(struct relay *relay, bool *has_moved)
{
    bool done = true;
    *has_moved = false;
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        *has_moved |= loop_take(&relay->outputs[i].sink_event) != 0;
        done &= output_drain(&relay->outputs[i]);
    }
    return done;
}

static struct captured account_of(const struct relay *relay, int index)
{
    const struct output *output =
        &relay->outputs[relay->via_terminal == index ? OUTPUT_TERMINAL : index];
    struct captured account = output->account;
    if (output->kind != SINK_NONE)
        account.size = 0;
    return account;
}

void relay_close(struct relay *relay, struct result *result)
{
    end_interruption(relay);
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        struct output *output = &relay->outputs[i];
        result->reader_stalled |= output->sink_is_full;
        if (output->sink_is_full)
            result_note(result, "Some output was dropped, because its reader had stalled.");
        if (output->failure && output->failure != EPIPE && output->failure != ECONNRESET)
            result_lose(result, "Some output could not be written", output->failure);
        output_abandon(output);
        if (output->precedes_hutch) {
            const struct lines *lines = output->escapes ? &output->escapes->lines : &output->lines;
            result->ends_in_a_line = lines->column;
            result->is_imitated = lines->is_imitated;
        }
    }
    if (relay->input.failure)
        result_lose(result, "The rest of the input could not be read", relay->input.failure);
    if (relay->terminal.escapes.missing == ESCAPES_CLIPBOARD)
        result_note(result, "The command tried to set your clipboard; allow it with --escapes "
                            "clipboard.");
    if (relay->terminal.escapes.missing == ESCAPES_ALL)
        result_note(result, "The command asked your terminal for more than drawing text, such as a "
                            "picture, a notification or the clipboard's content; allow it with "
                            "--escapes all.");
    result->out = account_of(relay, OUTPUT_OUT);
    result->err = account_of(relay, OUTPUT_ERR);

    relay_connect(relay);
    input_close(&relay->input);
    terminal_close(&relay->terminal);
    relay->is_open = false;
}
