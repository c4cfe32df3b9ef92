#include "proxy/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool came(struct flow *flow, ssize_t got)
{
    if (got == 0 || (got < 0 && errno != EAGAIN))
        flow->source_ended = true;
    return got > 0;
}

static void compact(struct flow *flow)
{
    memmove(flow->bytes, flow->bytes + flow->start, flow->end - flow->start);
    flow->ready -= flow->start;
    flow->end -= flow->start;
    flow->start = 0;
}

bool flow_receive(struct flow *flow, int source, size_t limit)
{
    compact(flow);
    ssize_t got = read(source, flow->bytes + flow->end, limit - flow->end);
    if (!came(flow, got))
        return false;
    flow->end += (size_t)got;
    return true;
}

void flow_replace(struct flow *flow, size_t size, struct span text)
{
    compact(flow);
    if (flow->end - size + text.size > FLOW_SIZE)
        abort();
    char *place = flow->bytes + flow->ready;
    memmove(place + text.size, place + size, flow->end - flow->ready - size);
    memcpy(place, text.bytes, text.size);
    flow->ready += text.size;
    flow->end = flow->end - size + text.size;
}

void flow_send(struct flow *flow, int sink)
{
    if (flow_has_ready(flow) && !flow->sink_failed) {
        ssize_t sent = write(sink, flow->bytes + flow->start, flow->ready - flow->start);
        if (sent >= 0)
            flow->start += (size_t)sent;
        else
            flow->sink_failed = errno != EAGAIN;
    }
    if (flow->sink_failed)
        flow->start = flow->ready;

    if (flow->source_ended && !flow_has_ready(flow) && !flow->finished) {
        shutdown(sink, SHUT_WR);
        flow->finished = true;
    }
}

bool flow_splice(struct flow *flow, int source, int sink, const int pipe[2])
{
    ssize_t got = splice(source, NULL, pipe[1], NULL, FLOW_SIZE, SPLICE_F_NONBLOCK);
    if (!came(flow, got))
        return false;

    ssize_t sent = splice(pipe[0], NULL, sink, NULL, (size_t)got, SPLICE_F_NONBLOCK);
    ssize_t left = sent > 0 ? got - sent : got;
    /* Bytes that stayed in the pipe would turn up in another connection. */
    if (left && read(pipe[0], flow->bytes, (size_t)left) != left)
        abort();
    flow->start = 0;
    flow->ready = flow->end = (size_t)left;
    return true;
}
