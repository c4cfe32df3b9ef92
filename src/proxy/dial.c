/* A dialer's work: to reach a target that the broker has allowed, at an allowed address. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "control/control.h"
#include "proxy/broker.h"
#include "proxy/connect.h"
#include "proxy/http.h"
#include "proxy/keys/messages.h"
#include "proxy/proxy.h"
#include "proxy/upstream.h"

struct dial {
    struct arena *arena;
    const struct network_plan *network;
    const struct dial_request *request;
    const struct endpoint *target;
    const struct upstream *upstream; /* NULL to go directly */
    int64_t deadline;
    struct dial_reply *reply;
};

/* Leaves only the addresses that the policy allows. What is checked is what is connected to. */
static bool screen(const struct dial *dial, struct addresses *addresses)
{
    struct in6_addr first = addresses->items[0];
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (policy_allows_address(dial->network, dial->target, &addresses->items[i]))
            addresses->items[kept++] = addresses->items[i];
    addresses->count = kept;
    if (kept)
        return true;

    struct dial_reply *reply = dial->reply;
    reply->missing = address_endpoint(&first, dial->target->port);
    reply_set(reply, REPLY_REFUSED, "%s resolves to the %s address %s, which is not listed",
              endpoint_text(dial->arena, dial->target, 0), scope_name(address_scope(&first)),
              reply->missing.host);
    return false;
}

static int connect_next_hop(const struct dial *dial, struct error *error)
{
    const struct endpoint *hop = dial->upstream ? &dial->upstream->endpoint : dial->target;
    struct addresses addresses;
    if (!resolve_host(hop->host, &addresses, error))
        return -1;
    /* The caller chose its proxy's address, and the command has no say in it. */
    if (!dial->upstream && !screen(dial, &addresses))
        return -1;

    int server = connect_any(&addresses, hop->port, dial->deadline);
    if (server < 0)
        fail_errno(error, "connect");
    return server;
}

static const char *authorization(const struct dial *dial)
{
    const char *url = dial->upstream ? getenv(dial->upstream->variable) : NULL;
    return url ? upstream_authorization(dial->arena, url) : "";
}

static bool send_text(int server, const char *text, struct error *error)
{
    return write_all(server, text, strlen(text)) || fail_errno(error, "send the request");
}

static bool open_tunnel(const struct dial *dial, int server, struct error *error)
{
    const char *target = endpoint_text(dial->arena, dial->target, 0);
    const char *head = arena_printf(dial->arena, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n",
                                    target, target, authorization(dial));
    if (!send_text(server, head, error))
        return false;

    int status = receive_status(server, dial->deadline);
    if (status == 0)
        return fail(error, "it gave no answer in HTTP");
    if (status == 407)
        return fail(error, "it answered 407, so it wants a user and password that it accepts");
    return status / 100 == 2 || fail(error, "it answered %d", status);
}

/* Every line that names a host is written here. The relay sends the rest. */
static bool open_request(const struct dial *dial, int server, struct error *error)
{
    const struct dial_request *request = dial->request;
    const char *host = endpoint_text(dial->arena, dial->target, HTTP_PORT);
    const char *site = dial->upstream ? arena_printf(dial->arena, "http://%s", host) : "";
    const char *start =
        arena_printf(dial->arena, "%s %s%s HTTP/1.%d\r\nHost: %s\r\n%s", request->method, site,
                     request->path, request->minor_version != 0, host, authorization(dial));
    return send_text(server, start, error);
}

static bool pass_to_keeper(const struct network_plan *network, const struct endpoint *target,
                           int *server, struct error *error)
{
    return !policy_has_key(network, target) || keeper_interpose(KEEPER_FD, target, server) ||
           fail_errno(error, "pass the connection to hutch-tls");
}

/* Plain HTTP takes a key no further than loopback. Elsewhere the server gets the stand-in. */
static bool open_plain(const struct dial *dial, int *server, struct error *error)
{
    struct endpoint secure = *dial->target;
    secure.port = secure.port == HTTP_PORT ? HTTPS_PORT : secure.port;
    if (host_is_loopback(secure.host)) {
        if (!pass_to_keeper(dial->network, dial->target, server, error))
            return false;
    } else if (policy_has_key(dial->network, &secure) ||
               policy_has_key(dial->network, dial->target)) {
        reply_set(dial->reply, REPLY_FAILED,
                  "a request to %s went without its key, which is sent only with https",
                  secure.host);
    }
    return open_request(dial, *server, error);
}

int dial_host(const struct network_plan *network, const struct dial_request *request,
              struct dial_reply *reply)
{
    scoped_arena arena = {0};
    bool is_plain = request->purpose == PURPOSE_PLAIN;
    const struct upstream *upstream = is_plain ? &network->for_plain : &network->for_tunnels;
    bool direct = !upstream->variable || upstream_bypassed(&network->no_proxy, &reply->target);
    struct dial dial = {
        .arena = &arena,
        .network = network,
        .request = request,
        .target = &reply->target,
        .upstream = direct ? NULL : upstream,
        .deadline = clock_now() + DIAL_SECONDS * SECOND / 2,
        .reply = reply,
    };

    struct error error;
    scoped_fd server = connect_next_hop(&dial, &error);
    if (server >= 0 && (is_plain ? open_plain(&dial, &server, &error)
                                 : (direct || open_tunnel(&dial, server, &error)) &&
                                       pass_to_keeper(network, dial.target, &server, &error))) {
        reply->kind = REPLY_REACHED;
        return fd_take(&server);
    }
    if (reply->kind != REPLY_REFUSED)
        reply_set(reply, REPLY_FAILED, "%s is allowed but was not reached%s%s: %s",
                  endpoint_text(&arena, dial.target, 0), direct ? "" : " through the proxy in ",
                  direct ? "" : upstream->variable, error.text);
    return -1;
}

int dial_forward(struct dial_reply *reply, int64_t deadline)
{
    struct addresses addresses;
    struct error error;
    int server = -1;
    if (resolve_host(reply->target.host, &addresses, &error))
        server = connect_any(&addresses, reply->target.port, deadline);
    if (server >= 0)
        reply->kind = REPLY_REACHED;
    else
        reply_set(reply, REPLY_FAILED, "port %u of the host's loopback was not reached: %s",
                  reply->target.port, strerror(errno));
    return server;
}

int dial_reached(const struct network_plan *network, struct dial_reply *reply, int64_t deadline)
{
    struct error error;
    int server = dial_forward(reply, deadline);
    if (server >= 0 && !pass_to_keeper(network, &reply->target, &server, &error))
        reply_set(reply, REPLY_FAILED, "%s", error.text);
    return server;
}

static bool ask_service(const struct services *services, const struct endpoint *target,
                        struct message *answer, int64_t deadline, struct error *error)
{
    struct live_address address;
    struct message request = message_new(answer->arena, "dial");
    message_add_number(&request, "port", target->port);
    scoped_fd control = control_search(&address, answer->arena, services->folder, services->start,
                                       false, target->host, error);
    return control >= 0 && control_open_with(control, &address, request, services->proof, error) &&
           control_await(control, answer, deadline, error);
}

/* The name is looked up for each connection, so its sandbox may be restarted in between. */
int dial_service(const struct services *services, struct dial_reply *reply, int64_t deadline)
{
    struct error error;
    do {
        scoped_arena arena = {0};
        struct message answer = {&arena};
        if (!ask_service(services, &reply->target, &answer, deadline, &error))
            break;
        if (answer.fd_count) {
            reply->kind = REPLY_REACHED;
            return answer.fds[0];
        }
        fail(&error, "too many connections wait for it");
    } while (poll(NULL, 0, 10) == 0 && clock_now() < deadline);
    reply_set(reply, REPLY_FAILED, "%s:%u was not reached: %s", reply->target.host,
              reply->target.port, error.text);
    return -1;
}
