/* One connection: TLS with the command, TLS with the server, and an exchange between the two. */
#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "companions/tls/tls.h"
#include "proxy/keys/exchange.h"

/* For a handshake, and for a client to close. The relay decides how long an open one may last. */
#define PATIENCE (30 * SECOND)

struct peer {
    int fd;
    SSL *ssl;     /* NULL for plain HTTP */
    short events; /* that it is waiting for */
    size_t sent;  /* of the output that is meant for it */
    bool is_deaf; /* a write has failed, so the rest is dropped */
    bool is_told; /* that no more will come */
};

struct session {
    const struct site *site;
    struct arena arena;
    struct peer client, server;
    struct exchange exchange;
};

enum { ENDED = 0, BROKEN = -1, BLOCKED = -2 };

/* What a call on the peer gave: a positive number, or one of those three. */
static int outcome(struct peer *peer, int result, short plain_event)
{
    if (result > 0)
        return result;
    int code = peer->ssl ? SSL_get_error(peer->ssl, result) : SSL_ERROR_NONE;
    short event = code == SSL_ERROR_WANT_READ                   ? POLLIN
                  : code == SSL_ERROR_WANT_WRITE                ? POLLOUT
                  : !peer->ssl && result < 0 && errno == EAGAIN ? plain_event
                                                                : 0;
    peer->events = (short)(peer->events | event);
    return event ? BLOCKED : (peer->ssl ? code == SSL_ERROR_ZERO_RETURN : !result) ? ENDED : BROKEN;
}

/* These three return whether they got anywhere. */

static bool receive(struct peer *from, struct half *half)
{
    int room = (int)(sizeof half->input - half->size);
    if (half->source_ended || half->output.size || !room)
        return false;
    char *place = half->input + half->size;
    ERR_clear_error();
    int got = outcome(
        from, from->ssl ? SSL_read(from->ssl, place, room) : (int)read(from->fd, place, room),
        POLLIN);
    half->size += got > 0 ? (size_t)got : 0;
    half->is_cut = got == BROKEN;
    half->source_ended = got == BROKEN || got == ENDED;
    return got != BLOCKED;
}

static bool transmit(struct half *half, struct peer *to)
{
    if (!half->output.size)
        return false;
    const char *bytes = half->output.bytes + to->sent;
    int size = (int)(half->output.size - to->sent), put = BROKEN;
    ERR_clear_error();
    if (!to->is_deaf)
        put =
            outcome(to, to->ssl ? SSL_write(to->ssl, bytes, size) : (int)write(to->fd, bytes, size),
                    POLLOUT);
    if (put == BLOCKED)
        return false;
    to->is_deaf = put <= 0;
    if (to->is_deaf || (to->sent += (size_t)put) == half->output.size)
        half->output.size = to->sent = 0;
    return true;
}

/* A server's socket comes set to reset its connection when it is closed. */
static bool tell_end(struct peer *peer)
{
    if (peer->is_told)
        return false;
    ERR_clear_error();
    int result = peer->ssl && !peer->is_deaf ? SSL_shutdown(peer->ssl) : 1;
    if (result < 0 && outcome(peer, result, 0) == BLOCKED)
        return false;
    shutdown(peer->fd, SHUT_WR);
    setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    return peer->is_told = true;
}

static bool await(struct peer *peer, int64_t deadline)
{
    struct pollfd event = {peer->fd, peer->events};
    peer->events = 0;
    return poll(&event, 1, clock_poll_timeout(deadline)) > 0;
}

static bool shake_hands(struct peer *peer, int (*role)(SSL *))
{
    /* Many close without close_notify. HTTP has its own means to tell a whole message. */
    SSL_set_options(peer->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_mode(peer->ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    ERR_clear_error();
    int result = SSL_set_fd(peer->ssl, peer->fd) ? BLOCKED : BROKEN;
    for (int64_t deadline = clock_now() + PATIENCE; result == BLOCKED;)
        if ((result = outcome(peer, role(peer->ssl), 0)) == BLOCKED && !await(peer, deadline))
            break;
    return result > 0;
}

static const char *site_name(struct session *session)
{
    return endpoint_text(&session->arena, &session->site->endpoint, 0);
}

static const char *tls_reason(void)
{
    return ERR_reason_error_string(ERR_peek_last_error()) ?: "it broke off, or gave no answer";
}

/* A client that only goes away has hit no wall. */
static bool accept_client(struct session *session, SSL_CTX *context)
{
    struct peer *client = &session->client;
    if ((client->ssl = SSL_new(context)) && shake_hands(client, SSL_accept))
        return true;
    int reason = ERR_GET_REASON(ERR_peek_last_error());
    const char *why =
        reason == SSL_R_NO_APPLICATION_PROTOCOL ? "it must speak HTTP/1.1 to a host that has a key"
        : reason > SSL_AD_REASON_OFFSET ? "have it trust " AUTHORITY_FOLDER "/" ALL_AUTHORITIES
                                        : NULL;
    if (why)
        site_report(session->site, KEY_FAILED,
                    arena_printf(&session->arena, "a program gave up TLS with %s (%s); %s",
                                 site_name(session), tls_reason(), why),
                    NULL);
    return false;
}

static void refuse(struct session *session, enum key_event event, const char *status,
                   const char *why)
{
    site_report(session->site, event, why, NULL);
    exchange_refuse(&session->exchange, (struct refusal){status, why});
}

static void connect_server(struct session *session, SSL_CTX *context)
{
    struct peer *server = &session->server;
    if ((server->ssl = SSL_new(context)) &&
        trust_expect(server->ssl, session->site->endpoint.host) && shake_hands(server, SSL_connect))
        return;
    long verdict = server->ssl ? SSL_get_verify_result(server->ssl) : X509_V_OK;
    const char *why = verdict == X509_V_OK
                          ? tls_reason()
                          : arena_printf(&session->arena,
                                         "%s; if it has an authority of its own, name that in "
                                         "SSL_CERT_FILE",
                                         X509_verify_cert_error_string(verdict));
    server->is_deaf = true;
    refuse(session, KEY_FAILED, "502 Bad Gateway",
           arena_printf(&session->arena, "%s was not verified, so no key was sent: %s",
                        site_name(session), why));
}

/* False if there is nobody to answer. */
static bool open_session(struct session *session, const struct contexts *contexts)
{
    enum { TLS_HANDSHAKE = 22 };
    char first;
    struct msghdr peek = {.msg_iov = &(struct iovec){&first, 1}, .msg_iovlen = 1};
    session->client.events = POLLIN;
    if (!await(&session->client, NEVER) || recvmsg(session->client.fd, &peek, MSG_PEEK) != 1)
        return false;
    if (first == TLS_HANDSHAKE && !accept_client(session, contexts->inward))
        return false;
    if (first == TLS_HANDSHAKE)
        connect_server(session, contexts->outward);
    else if (!host_is_loopback(session->site->endpoint.host))
        refuse(session, KEY_REFUSED, "403 Forbidden",
               arena_printf(&session->arena, "%s has a key, so it is reached only with https",
                            site_name(session)));
    return true;
}

/* False when the relay has gone, and all that came from it has been passed on. */
static bool await_either(struct session *session)
{
    struct peer *client = &session->client, *server = &session->server;
    struct pollfd events[] = {
        {client->events || server->is_told ? client->fd : -1, client->events},
        {server->events ? server->fd : -1, server->events},
    };
    /* The relay's end is not watched while the server is behind, so that wait has its own limit. */
    int timeout = events[0].fd < 0 ? 600 * 1000 : -1;
    return poll(events, COUNT(events), timeout) > 0 && (client->events || !events[0].revents);
}

static void converse(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    struct half *up = &exchange->up, *down = &exchange->down;
    struct peer *client = &session->client, *server = &session->server;
    while (!client->is_deaf && (!exchange->is_over || down->output.size)) {
        client->events = server->events = 0;
        bool moved = false;
        if (!exchange->is_over) {
            moved |= receive(client, up);
            moved |= receive(server, down);
            exchange_advance(exchange);
            moved |= transmit(up, server);
        }
        moved |= transmit(down, client);
        if (up->source_ended && !up->is_cut && !up->size && !up->output.size &&
            up->phase != PHASE_BODY)
            moved |= tell_end(server);
        if (!moved && !await_either(session))
            return;
    }
}

/* Closing over bytes that the client is still sending would cost it the answer. */
static void take_leave(struct session *session)
{
    struct peer *client = &session->client;
    struct half *up = &session->exchange.up;
    int64_t deadline = clock_now() + PATIENCE;
    if (up->phase != PHASE_BODY)
        tell_end(&session->server);
    close(session->server.fd);
    client->is_deaf |= session->exchange.down.is_cut;
    while (!tell_end(client) && await(client, deadline))
        continue;
    do
        client->events = POLLIN;
    while (await(client, deadline) && clock_now() < deadline &&
           read(client->fd, up->input, sizeof up->input) > 0);
}

void session_run(const struct site *site, const struct contexts *contexts, int client, int server)
{
    struct session session = {site, .client.fd = client, .server.fd = server};
    exchange_start(&session.exchange, site);
    if (!open_session(&session, contexts))
        return;
    converse(&session);
    take_leave(&session);
}
