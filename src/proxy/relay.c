#include "proxy/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"

enum { CHANNELS = 2, OWN_DESCRIPTORS = 8 };

struct relay {
    const struct timeouts *timeouts;
    const struct relay_sockets *sockets;
    int pipe[2];
    size_t descriptor_limit;
    size_t capacity; /* of connections. Further clients wait in the listeners' queues. */
    size_t used;     /* no connection from here on is live */
    size_t live;
    uint32_t serial;
    int64_t accept_after;
    bool is_winding_down, is_retired;

    /* The channels, the listeners, and then each connection's client and server. */
    struct pollfd watched[CHANNELS + MAX_RELAY_LISTENERS + 2 * MAX_CONNECTIONS];
    struct connection connections[MAX_CONNECTIONS];
};

struct relay *relay_create(const struct timeouts *timeouts, struct error *error)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0) {
        fail_errno(error, "raise the limit on open files");
        return NULL;
    }
    struct relay *relay = mmap(NULL, sizeof *relay, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (relay == MAP_FAILED) {
        fail_errno(error, "make room for the connections");
        return NULL;
    }
    /* Little of this is ever touched, and clearing one huge page would slow every start. */
    madvise(relay, sizeof *relay, MADV_NOHUGEPAGE);
    if (pipe2(relay->pipe, O_NONBLOCK) < 0) {
        fail_errno(error, "make a pipe");
        return NULL;
    }
    relay->timeouts = timeouts;
    relay->descriptor_limit = limit.rlim_max;
    return relay;
}

static struct pollfd *watched_pair(struct relay *relay, size_t slot)
{
    return &relay->watched[CHANNELS + relay->sockets->listener_count + 2 * slot];
}

/* poll reports a hang-up even if no event was asked for, so such a socket is left out. */
static struct pollfd watch(int fd, short events)
{
    return (struct pollfd){.fd = events ? fd : -1, .events = events};
}

/* Returns the moment at which poll must wake. */
static int64_t watch_all(struct relay *relay)
{
    const struct relay_sockets *sockets = relay->sockets;
    bool paused = relay->accept_after > clock_now();
    int64_t wake = paused ? relay->accept_after : NEVER;
    relay->watched[0] = watch(sockets->outward, POLLIN);
    relay->watched[1] = watch(sockets->inward, POLLIN);

    relay->live = 0;
    while (relay->used && relay->connections[relay->used - 1].stage == STAGE_ENDED)
        relay->used--;
    for (size_t slot = 0; slot < relay->used; slot++) {
        const struct connection *connection = &relay->connections[slot];
        struct pollfd *pair = watched_pair(relay, slot);
        pair[0] = watch(connection->client, connection_client_events(connection));
        pair[1] = watch(connection->server, connection_server_events(connection));
        if (connection->stage == STAGE_ENDED)
            continue;
        relay->live++;
        wake = MIN(wake, connection->deadline);
        if (connection->stage == STAGE_ASKING)
            relay->watched[connection->request.purpose == PURPOSE_PUBLISH].events |= POLLOUT;
    }

    short accepting = !paused && !relay->is_retired && relay->live < relay->capacity ? POLLIN : 0;
    for (size_t i = 0; i < sockets->listener_count; i++)
        relay->watched[CHANNELS + i] = watch(sockets->listeners[i], accepting);
    return wake;
}

/* If the channel is full the request waits, as the broker may be waiting to send a reply. */
static void send_request(const struct relay *relay, struct connection *connection)
{
    const struct dial_request *request = &connection->request;
    size_t size = offsetof(struct dial_request, path) + strlen(request->path) + 1;
    int channel =
        request->purpose == PURPOSE_PUBLISH ? relay->sockets->inward : relay->sockets->outward;
    if (write(channel, request, size) == (ssize_t)size)
        connection->stage = STAGE_DIALING;
}

static void serve_connections(struct relay *relay)
{
    int64_t now = clock_now();
    for (size_t slot = 0; slot < relay->used; slot++) {
        struct connection *connection = &relay->connections[slot];
        const struct pollfd *pair = watched_pair(relay, slot);
        if (pair[0].revents || pair[1].revents)
            connection_advance(connection, relay->pipe);
        if (connection->deadline <= now)
            connection_expire(connection);
        if (connection->stage == STAGE_ASKING)
            send_request(relay, connection);
    }
}

/* Returns false if the other end is gone. */
static bool receive_replies(struct relay *relay, int channel)
{
    for (;;) {
        struct dial_reply reply;
        scoped_fd server = -1;
        size_t count = 1;
        ssize_t got = receive_with_fds(channel, &reply, sizeof reply, &server, &count, 0);
        if (got != sizeof reply)
            return got < 0 && (errno == EAGAIN || errno == EMFILE);

        relay->is_winding_down |= reply.kind == REPLY_WIND_DOWN;
        relay->is_retired |= reply.kind == REPLY_RETIRE;
        if (reply.kind >= REPLY_WIND_DOWN)
            continue;
        /* The connection may have given up by now, and another have taken its slot. */
        struct connection *connection = &relay->connections[reply.id % MAX_CONNECTIONS];
        if (connection->stage == STAGE_DIALING && connection->request.id == reply.id)
            connection_conclude(connection, &reply, fd_take(&server));
    }
}

static void accept_clients(struct relay *relay, size_t listener)
{
    const struct relay_sockets *sockets = relay->sockets;
    for (size_t slot = 0; relay->live < relay->capacity; relay->live++) {
        int client = accept4(sockets->listeners[listener], NULL, NULL, SOCK_NONBLOCK);
        if (client < 0) {
            /* Out of memory or descriptors, the listener stays readable: do not spin on it. */
            if (errno != EAGAIN && errno != ECONNABORTED)
                relay->accept_after = clock_now() + 100 * MILLISECOND;
            return;
        }
        while (slot < relay->used && relay->connections[slot].stage != STAGE_ENDED)
            slot++;
        relay->used = MAX(relay->used, slot + 1);

        struct connection *connection = &relay->connections[slot];
        uint32_t id = ++relay->serial * MAX_CONNECTIONS + slot;
        connection_start(connection, id, client, relay->timeouts);
        if (listener < sockets->publish_count)
            connection_forward(connection, PURPOSE_PUBLISH, listener);
        else if (listener < sockets->publish_count + sockets->reach_count)
            connection_forward(connection, PURPOSE_REACH, listener - sockets->publish_count);
    }
}

/* Returns how many connections still have something to send. */
static size_t orphan_connections(struct relay *relay)
{
    size_t left = 0;
    for (size_t slot = 0; slot < relay->used; slot++) {
        connection_orphan(&relay->connections[slot]);
        left += relay->connections[slot].stage != STAGE_ENDED;
    }
    return left;
}

/* A client that connected just before the end is still in its queue. False when none is left. */
static bool wind_down(struct relay *relay)
{
    relay->live = orphan_connections(relay);
    for (size_t i = relay->sockets->publish_count; i < relay->sockets->listener_count; i++)
        accept_clients(relay, i);
    return orphan_connections(relay);
}

void relay_run(struct relay *relay, const struct relay_sockets *sockets)
{
    size_t own = OWN_DESCRIPTORS + sockets->listener_count;
    size_t spare = relay->descriptor_limit > own ? relay->descriptor_limit - own : 0;
    relay->capacity = MIN(MAX_CONNECTIONS, MAX(1, spare / 2));
    relay->sockets = sockets;

    for (;;) {
        if (relay->is_winding_down && !wind_down(relay))
            return;
        int timeout = clock_poll_timeout(watch_all(relay));
        if (relay->is_retired && !relay->live)
            return;
        nfds_t count = (nfds_t)(watched_pair(relay, relay->used) - relay->watched);
        if (poll(relay->watched, count, timeout) < 0 && errno != EINTR)
            return;

        serve_connections(relay);
        for (size_t i = 0; i < CHANNELS; i++)
            if (relay->watched[i].revents && !receive_replies(relay, relay->watched[i].fd))
                return;
        for (size_t i = 0; i < sockets->listener_count; i++)
            if (relay->watched[CHANNELS + i].revents && !relay->is_retired)
                accept_clients(relay, i);
    }
}
