#include "proxy/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"

/* A fast download gives way to the other connections after this many reads. */
enum { READS_IN_A_TURN = 16 };

_Static_assert(sizeof(struct head) <= FLOW_SIZE, "a flow holds a rewritten head");

void connection_start(struct connection *connection, uint32_t id, int client,
                      const struct timeouts *timeouts)
{
    /* The buffers are left alone: pages that were never touched cost nothing. */
    memset(connection, 0, offsetof(struct connection, up_bytes));
    connection->timeouts = timeouts;
    connection->deadline = clock_now() + timeouts->head;
    connection->client = client;
    connection->server = -1;
    connection->up.bytes = connection->up_bytes;
    connection->down.bytes = connection->down_bytes;
    connection->request.id = id;
}

static void ask(struct connection *connection)
{
    connection->stage = STAGE_ASKING;
    connection->deadline = clock_now() + connection->timeouts->dial;
}

void connection_forward(struct connection *connection, enum purpose purpose, uint32_t forward)
{
    connection->request.purpose = purpose;
    connection->request.forward = forward;
    ask(connection);
}

static bool is_forwarded(const struct connection *connection)
{
    return connection->request.purpose == PURPOSE_REACH ||
           connection->request.purpose == PURPOSE_PUBLISH;
}

/* A socket whose stream is not whole is reset by this. */
static void end(struct connection *connection)
{
    fd_close(&connection->client);
    fd_close(&connection->server);
    connection->stage = STAGE_ENDED;
}

/*
 * Answers in the server's place. What the client still sends is read and dropped, because closing
 * over unread bytes would reset the connection and lose the answer.
 */
static void respond(struct connection *connection, const char *status, const char *why)
{
    if (is_forwarded(connection)) {
        end(connection);
        return;
    }
    fd_close(&connection->server);
    struct flow *down = &connection->down;
    down->ready += (size_t)snprintf(down->bytes + down->ready, FLOW_SIZE - down->ready,
                                    HTTP_REFUSAL(status, why));
    down->end = down->ready;
    down->source_ended = true;
    down->is_cut = false;

    connection->up.start = connection->up.ready = connection->up.end = 0;
    connection->up.sink_error = 0;
    connection->body = (struct body){0};
    connection->one_request = true;
    connection->awaits_response = false;
    connection->stage = STAGE_OPEN;
    connection->deadline = clock_now() + connection->timeouts->linger;
}

/* Makes ready as much of what is held as may go to the server. False if the body is malformed. */
static bool admit(struct connection *connection)
{
    struct flow *up = &connection->up;
    struct span held = flow_held(up);
    ssize_t size = connection->one_request ? body_take(&connection->body, held.bytes, held.size)
                                           : (ssize_t)held.size;
    up->end = up->ready += size < 0 ? 0 : (size_t)size;
    return size >= 0;
}

static void read_request(struct connection *connection)
{
    struct flow *up = &connection->up;
    flow_receive(up, connection->client, MAX_HEAD);
    struct span head = {up->bytes, http_head_size(flow_held(up))};
    if (!head.size) {
        if (up->end == MAX_HEAD)
            respond(connection, "431 Request Header Fields Too Large",
                    "the head of a request has at most 32K");
        else if (up->source_ended)
            end(connection);
        return;
    }

    struct head fields;
    struct error error;
    if (!http_parse_request(head, &connection->request, &connection->body, &fields, &error)) {
        respond(connection, "400 Bad Request", error.text);
        return;
    }
    flow_replace(up, head.size, (struct span){fields.bytes, fields.size});
    connection->one_request = connection->request.purpose == PURPOSE_PLAIN;
    connection->awaits_response = connection->one_request;
    if (admit(connection))
        ask(connection);
    else
        respond(connection, "400 Bad Request", "the chunks of the request are malformed");
}

/* Interim responses go by as they are. The final one says that the connection ends with it. */
static void read_response(struct connection *connection)
{
    struct flow *down = &connection->down;
    struct span head;
    while ((head = flow_held(down), head.size = http_head_size(head)) && http_status(head)) {
        if (http_status(head) >= 200) {
            struct head rewritten;
            if (!http_rewrite_response(head, &rewritten))
                break;
            flow_replace(down, head.size, (struct span){rewritten.bytes, rewritten.size});
            down->ready = down->end;
            connection->awaits_response = false;
            return;
        }
        down->ready += head.size;
    }
    if (head.size || (down->source_ended && !down->is_cut) || flow_held(down).size == MAX_HEAD)
        respond(connection, "502 Bad Gateway", "the server sent no HTTP/1 head within the limits");
}

/* Each of these returns whether bytes came, so that more may. */

static bool move_up(struct connection *connection, const int pipe[2])
{
    struct flow *up = &connection->up;
    flow_send(up, connection->server);
    if (!flow_wants_input(up))
        return false;

    bool came = connection->one_request
                    ? flow_receive(up, connection->client, FLOW_SIZE)
                    : flow_splice(up, connection->client, connection->server, pipe);
    if (!admit(connection)) {
        up->source_ended = up->is_cut = true;
        return false;
    }
    flow_send(up, connection->server);
    return came;
}

static bool move_down(struct connection *connection, const int pipe[2])
{
    struct flow *down = &connection->down;
    flow_send(down, connection->client);
    if (!flow_wants_input(down))
        return false;

    bool came;
    if (connection->awaits_response) {
        came = flow_receive(down, connection->server, MAX_HEAD);
        read_response(connection);
    } else {
        came = flow_splice(down, connection->server, connection->client, pipe);
    }
    flow_send(down, connection->client);
    return came;
}

static void renew_deadline(struct connection *connection)
{
    const struct flow *up = &connection->up, *down = &connection->down;
    int64_t now = clock_now(), *deadline = &connection->deadline;
    if (down->finished && connection->one_request) {
        /* What the client sends is only being dropped, so it earns no more time. */
        if (*deadline > now + connection->timeouts->linger)
            *deadline = now + connection->timeouts->linger;
    } else if (is_forwarded(connection) && !up->source_ended && !down->source_ended) {
        *deadline = NEVER;
    } else {
        *deadline = now + connection->timeouts->idle;
    }
}

/*
 * A reset is reported once, so if a write has met it, the read after it finds a plain end. EPIPE
 * means that the peer did end its stream, and reset only because more came.
 */
static void notice_reset(const struct flow *to_peer, struct flow *from_peer)
{
    if (to_peer->sink_error && to_peer->sink_error != EPIPE)
        from_peer->is_cut = true;
}

/* A peer that is gone has had its last words passed on, as far as the other side takes them. */
static bool is_gone(const struct flow *to_peer, const struct flow *from_peer)
{
    return (to_peer->sink_error || from_peer->is_cut) && !flow_wants_input(from_peer);
}

static bool is_over(const struct connection *connection)
{
    const struct flow *up = &connection->up, *down = &connection->down;
    /* A client that is still sending its body would lose an early answer to a reset. */
    bool waits_for_client = connection->one_request && !down->is_cut;
    const struct flow *outward = connection->request.purpose == PURPOSE_PUBLISH ? down : up;
    return (up->finished && down->finished) || (connection->is_orphaned && outward->finished) ||
           is_gone(down, up) || (is_gone(up, down) && !waits_for_client);
}

void connection_advance(struct connection *connection, const int pipe[2])
{
    if (connection->stage == STAGE_READING)
        read_request(connection);
    if (connection->stage != STAGE_OPEN)
        return;

    for (int reads = 0; reads < READS_IN_A_TURN && move_up(connection, pipe);)
        reads++;
    notice_reset(&connection->up, &connection->down);
    for (int reads = 0; reads < READS_IN_A_TURN && move_down(connection, pipe);)
        reads++;
    notice_reset(&connection->down, &connection->up);

    if (is_over(connection))
        end(connection);
    else
        renew_deadline(connection);
}

static short events(const struct flow *from, const struct flow *to)
{
    return (flow_wants_input(from) ? POLLIN : 0) | (flow_has_ready(to) ? POLLOUT : 0);
}

short connection_client_events(const struct connection *connection)
{
    if (connection->stage == STAGE_READING)
        return POLLIN;
    return connection->stage == STAGE_OPEN ? events(&connection->up, &connection->down) : 0;
}

short connection_server_events(const struct connection *connection)
{
    return connection->stage == STAGE_OPEN ? events(&connection->down, &connection->up) : 0;
}

void connection_conclude(struct connection *connection, const struct dial_reply *reply, int server)
{
    if (server < 0) {
        scoped_arena arena = {0};
        const char *flag = reply_allow_with(&arena, reply);
        respond(connection, reply->kind == REPLY_REFUSED ? "403 Forbidden" : "502 Bad Gateway",
                flag ? arena_printf(&arena, "%s; allow it with %s", reply->why, flag) : reply->why);
        return;
    }
    connection->server = server;
    connection->stage = STAGE_OPEN;
    if (connection->request.purpose == PURPOSE_TUNNEL)
        flow_replace(&connection->down, 0, span_of("HTTP/1.1 200 Connection established\r\n\r\n"));
    renew_deadline(connection);
}

void connection_orphan(struct connection *connection)
{
    /* The client of a tunnel sends nothing until it is open. */
    bool is_dialing = connection->stage == STAGE_ASKING || connection->stage == STAGE_DIALING;
    connection->is_orphaned = true;
    if (connection->stage == STAGE_OPEN
            ? is_over(connection)
            : is_dialing && connection->request.purpose == PURPOSE_TUNNEL)
        end(connection);
}

void connection_expire(struct connection *connection)
{
    switch (connection->stage) {
    case STAGE_READING:
        respond(connection, "408 Request Timeout", "the request did not arrive in time");
        break;
    case STAGE_ASKING:
    case STAGE_DIALING:
        respond(connection, "504 Gateway Timeout", "the host did not answer in time");
        break;
    case STAGE_OPEN:
    case STAGE_ENDED:
        end(connection);
        break;
    }
}
