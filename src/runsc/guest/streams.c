#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "runsc/guest/guest.h"

/* Takes over both descriptors, even if it fails. */
static bool add_flow(struct flow **flows, int from, int to, const void *owner, enum flow_kind kind)
{
    scoped_fd source = from, sink = to;
    if (fcntl(from, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(to, F_SETFL, fcntl(to, F_GETFL) | O_NONBLOCK) < 0)
        return false;
    struct flow *flow = calloc(1, sizeof *flow + FLOW_SIZE);
    if (!flow)
        return false;
    *flow = (struct flow){*flows, owner, kind, fd_take(&source), fd_take(&sink)};
    *flows = flow;
    return true;
}

static bool open_terminal(struct flow **flows, const void *owner, int host, int *tty)
{
    char name[32];
    scoped_fd master = open("/dev/ptmx", O_RDWR | O_NOCTTY);
    return master >= 0 && unlockpt(master) == 0 && ptsname_r(master, name, sizeof name) == 0 &&
           (*tty = open(name, O_RDWR | O_NOCTTY)) >= 0 &&
           add_flow(flows, dup(host), dup(master), owner, FLOW_KEYS) &&
           add_flow(flows, dup(master), dup(host), owner, FLOW_SCREEN);
}

static int *named_fd(struct message *job, const char *name)
{
    uint64_t place = message_number(job, name);
    return place >= WIRE_STREAMS && place < job->fd_count ? &job->fds[place] : NULL;
}

static bool put_pipe_before(struct flow **flows, const void *owner, int *fd)
{
    int ends[2];
    if (!fd || pipe(ends) < 0)
        return !fd;
    int host = *fd;
    *fd = ends[1];
    return add_flow(flows, ends[0], host, owner, FLOW_OUTPUT);
}

bool streams_open(struct flow **flows, const void *owner, struct message *job, int *tty)
{
    scoped_fd host = message_number(job, "terminal") ? job->fds[--job->fd_count] : -1;
    int *out = named_fd(job, "out"), *err = named_fd(job, "err");
    return (host < 0 || open_terminal(flows, owner, host, tty)) &&
           put_pipe_before(flows, owner, out) &&
           (out && err && message_number(job, "merged") ? dup2(*out, *err) >= 0
                                                        : put_pipe_before(flows, owner, err));
}

struct pollfd flow_event(const struct flow *flow)
{
    return flow->start < flow->end ? (struct pollfd){flow->to, POLLOUT}
                                   : (struct pollfd){flow->from, POLLIN};
}

static void end_flow(struct flow *flow)
{
    fd_close(&flow->from);
    fd_close(&flow->to);
    flow->start = flow->end = 0;
}

/* gVisor sends the signal for such a key, and then leaves it in the line as well. */
static void erase_signal_key(struct flow *flow)
{
    struct termios modes;
    if (tcgetattr(flow->to, &modes) < 0 || !(modes.c_lflag & ICANON))
        return;
    cc_t last = (cc_t)flow->bytes[flow->end - 1];
    if (last == modes.c_cc[VINTR] || last == modes.c_cc[VSUSP] || last == modes.c_cc[VQUIT])
        flow->bytes[flow->end++] = (char)modes.c_cc[VERASE];
}

size_t flow_move(struct flow *flow)
{
    size_t taken = 0;
    if (flow->start == flow->end) {
        ssize_t got = read(flow->from, flow->bytes, FLOW_SIZE - (flow->kind == FLOW_KEYS));
        if (got == 0 || (got < 0 && errno != EAGAIN))
            end_flow(flow);
        flow->start = 0;
        flow->end = taken = got > 0 ? (size_t)got : 0;
        if (taken && flow->kind == FLOW_KEYS)
            erase_signal_key(flow);
    }
    if (flow->start < flow->end) {
        ssize_t put = write(flow->to, flow->bytes + flow->start, flow->end - flow->start);
        if (put >= 0)
            flow->start += (size_t)put;
        else if (errno != EAGAIN)
            end_flow(flow);
    }
    return taken;
}

/* A process that the command has left behind may print for ever. */
static bool drain(struct flow *flow)
{
    enum { MORE_THAN_A_PIPE_HOLDS = 1 << 20 };
    for (;;) {
        bool was_empty = flow->start == flow->end;
        if (was_empty && (flow->is_drained || flow->last_bytes >= MORE_THAN_A_PIPE_HOLDS))
            return true;
        size_t taken = flow_move(flow);
        flow->last_bytes += taken;
        flow->is_drained |= was_empty && !taken;
        if (flow->start < flow->end)
            return flow->is_drained;
    }
}

bool streams_drain(struct flow *flows, const void *owner)
{
    bool is_done = true;
    for (struct flow *flow = flows; flow; flow = flow->next)
        if (flow->owner == owner && flow->kind != FLOW_KEYS)
            is_done &= drain(flow);
    return is_done;
}

void streams_close(struct flow *flows, const void *owner)
{
    for (struct flow *flow = flows; flow; flow = flow->next) {
        if (flow->owner != owner)
            continue;
        flow->owner = NULL;
        if (flow->kind != FLOW_OUTPUT)
            end_flow(flow);
    }
}

void flows_tidy(struct flow **flows)
{
    for (struct flow *flow; (flow = *flows);) {
        if (flow->from >= 0) {
            flows = &flow->next;
        } else {
            *flows = flow->next;
            free(flow);
        }
    }
}
