#include "proxy/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool set_reset_on_close(int socket, bool reset)
{
    struct linger linger = {.l_onoff = reset, .l_linger = 0};
    return setsockopt(socket, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) == 0;
}

/* The sender has chosen its packets already, and holding them back again only adds delay. */
bool prepare_socket(int socket)
{
    return setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           set_reset_on_close(socket, true);
}

static bool came(struct flow *flow, ssize_t got)
{
    bool failed = got < 0 && errno != EAGAIN;
    flow->is_cut |= failed;
    flow->source_ended |= failed || got == 0;
    return got > 0;
}

/* How many bytes a write took. */
static size_t went(struct flow *flow, ssize_t sent)
{
    if (sent < 0 && errno != EAGAIN && !flow->sink_error)
        flow->sink_error = errno;
    return sent < 0 ? 0 : (size_t)sent;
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
    if (flow_has_ready(flow) && !flow->sink_error)
        flow->start +=
            went(flow, write(sink, flow->bytes + flow->start, flow->ready - flow->start));
    if (flow->sink_error)
        flow->start = flow->ready;
    if (!flow->source_ended || flow_has_ready(flow) || flow->finished)
        return;

    flow->finished = true;
    if (!flow->is_cut && shutdown(sink, SHUT_WR) == 0)
        set_reset_on_close(sink, false);
}

bool flow_splice(struct flow *flow, int source, int sink, const int pipe[2])
{
    ssize_t got = splice(source, NULL, pipe[1], NULL, FLOW_SIZE, SPLICE_F_NONBLOCK);
    if (!came(flow, got))
        return false;

    ssize_t sent = splice(pipe[0], NULL, sink, NULL, (size_t)got, SPLICE_F_NONBLOCK);
    ssize_t left = got - (ssize_t)went(flow, sent);
    /* Bytes that stayed in the pipe would turn up in another connection. */
    if (left && read(pipe[0], flow->bytes, (size_t)left) != left)
        abort();
    flow->start = 0;
    flow->ready = flow->end = (size_t)left;
    return true;
}
