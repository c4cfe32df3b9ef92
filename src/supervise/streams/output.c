#include "supervise/streams/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "spec/units.h"

enum { BUFFER_SIZE = 64 * KIB, WIDE_PIPE = MIB };

/* Looking at all of a long stream would slow it down, so only its start is searched. */
static bool is_searched(const struct output *output)
{
    return output->precedes_hutch && output->account.written < BUFFER_SIZE;
}

/* All that was pending before has been written or given up. */
static void pass_on(struct output *output, const char *bytes, size_t size, bool is_last)
{
    struct escapes *escapes = output->escapes;
    if (escapes) {
        escapes->out.size = 0;
        escapes_filter(escapes, bytes, size);
        if (is_last)
            escapes_finish(escapes);
    } else if (is_searched(output)) {
        lines_add(&output->lines, bytes, size);
    } else if (size) {
        output->lines.column = bytes[size - 1] != '\n';
    }
    output->pending = escapes ? escapes->out.bytes : bytes;
    output->pending_size = escapes ? escapes->out.size : size;
}

/* With `stays_open` the source goes to `rest`, since other processes may still be writing to it. */
static void end_source(struct output *output, bool stays_open)
{
    if (output->source < 0)
        return;
    if (stays_open)
        output->rest = fd_take(&output->source);
    fd_close(&output->source);
    if (output->capture.limit)
        output->account = capture_finish(&output->capture);
    size_t rest = output->account.size - output->shown;
    pass_on(output, rest ? output->account.bytes + output->shown : "", rest, true);
}

/* Closing the source gives the command its SIGPIPE. */
void output_abandon(struct output *output)
{
    end_source(output, false);
    output->pending_size = 0;
    output->sink_is_full = false;
}

static void fail_sink(struct output *output, int code)
{
    output->failure = code;
    output_abandon(output);
}

/* The sink is shared with the caller, so it cannot simply be made non-blocking. */
static ssize_t write_some(const struct output *output)
{
    switch (output->kind) {
    case SINK_SOCKET:
        return send(output->sink, output->pending, output->pending_size,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
    case SINK_PIPE:
        errno = EAGAIN;
        if (poll(&(struct pollfd){output->sink, POLLOUT}, 1, 0) != 1)
            return -1;
        return write(output->sink, output->pending, MIN(output->pending_size, PIPE_BUF));
    case SINK_OTHER:
        return write(output->sink, output->pending, output->pending_size);
    case SINK_NONE:
        break;
    }
    return (ssize_t)output->pending_size;
}

static void flush(struct output *output)
{
    while (output->pending_size && !output->sink_is_full) {
        ssize_t written = write_some(output);
        if (written >= 0) {
            output->pending += written;
            output->pending_size -= (size_t)written;
        } else if (errno == EAGAIN || errno == EINTR) {
            output->sink_is_full = true;
        } else {
            fail_sink(output, errno);
        }
    }
}

/* Pipe space is rationed for each user, so only a stream that needs more asks for it. */
static void count(struct output *output, size_t size)
{
    output->account.written += size;
    if (output->account.written >= WIDE_PIPE && !output->is_widened) {
        output->is_widened = true;
        fcntl(output->source, F_SETPIPE_SZ, WIDE_PIPE);
    }
}

/* These two return whether they moved anything. */

static bool move_by_splice(struct output *output)
{
    ssize_t moved = splice(output->source, NULL, output->sink, NULL, WIDE_PIPE, SPLICE_F_NONBLOCK);
    output->lines.column |= moved > 0; /* unseen, so it may end in the middle of a line */
    if (moved > 0)
        count(output, (size_t)moved);
    else if (moved == 0)
        end_source(output, false);
    else if (errno != EAGAIN)
        fail_sink(output, errno);
    else /* splice does not say which end would have made it wait */
        output->sink_is_full = poll(&(struct pollfd){output->source, POLLIN}, 1, 0) == 1;
    return moved > 0;
}

static bool move_by_copy(struct output *output)
{
    struct capture *capture = &output->capture;
    output->buffer = output->buffer ?: arena_alloc(capture->arena, BUFFER_SIZE);
    ssize_t got = read(output->source, output->buffer, BUFFER_SIZE);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            end_source(output, false);
        return false;
    }
    if (output->copy)
        buffer_add(output->copy, output->buffer, MIN((size_t)got, MAX_COPY - output->copy->size));
    if (capture->limit) {
        capture_add(capture, output->buffer, (size_t)got);
        size_t settled = MAX(output->shown, capture_settled(capture));
        pass_on(output, capture->bytes + output->shown, settled - output->shown, false);
        output->shown = settled;
    } else {
        pass_on(output, output->buffer, (size_t)got, false);
    }
    count(output, (size_t)got);
    return true;
}

static bool step(struct output *output)
{
    flush(output);
    if (output->source < 0 || output->sink_is_full || output->is_held)
        return false;
    bool splices = output->kind == SINK_PIPE && !is_searched(output) && !output->capture.limit &&
                   !output->escapes;
    bool moved = splices ? move_by_splice(output) : move_by_copy(output);
    flush(output);
    return moved;
}

/* With no event asked for, a pipe still tells when its reader has gone. */
void output_watch(struct output *output, struct loop *loop)
{
    bool watches_sink = output->sink_is_full || (output->kind == SINK_PIPE && output->source >= 0);
    bool reads = !output->sink_is_full && !output->is_held;
    loop_watch(loop, &output->source_event, reads ? output->source : -1, POLLIN);
    loop_watch(loop, &output->sink_event, watches_sink ? output->sink : -1,
               output->sink_is_full ? POLLOUT : 0);
}

void output_serve(struct output *output)
{
    short at_source = loop_take(&output->source_event), at_sink = loop_take(&output->sink_event);
    if (output->kind == SINK_PIPE && at_sink & POLLERR) {
        fail_sink(output, EPIPE);
    } else if (at_source == POLLHUP && !output->escapes) {
        end_source(output, false);
        flush(output);
    } else if (at_source || at_sink) {
        output->sink_is_full = false;
        step(output);
    }
}

void output_interject(struct output *output, const string_list *lines)
{
    output->escapes->out.size = 0;
    escapes_interject(output->escapes, lines);
    output->pending = output->escapes->out.bytes;
    output->pending_size = output->escapes->out.size;
    flush(output);
}

void output_catch_up(struct output *output)
{
    enum { MOST_STEPS = 64 };
    for (int i = 0; i < MOST_STEPS && step(output); i++)
        continue;
}

void output_end(struct output *output)
{
    /* A pty does not count what it has not yet passed through its line discipline. */
    int waiting = WIDE_PIPE;
    if (output->source >= 0 && !output->escapes)
        ioctl(output->source, FIONREAD, &waiting);
    output->last_byte = output->account.written + (uint64_t)waiting;
}

bool output_drain(struct output *output)
{
    output->sink_is_full = false;
    flush(output);
    while (output->account.written <= output->last_byte && step(output))
        continue;
    if (!output->sink_is_full) {
        end_source(output, true);
        flush(output);
    }
    return !output->sink_is_full;
}
