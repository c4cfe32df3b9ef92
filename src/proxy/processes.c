/*
 * The start of the proxy's processes. Each is hutch started afresh, as `hutch proxy ROLE`, so that
 * the caller's variables and whatever else the supervisor has read are not in its memory.
 */
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "proxy/broker.h"
#include "proxy/confine.h"
#include "proxy/proxy.h"
#include "proxy/relay.h"
#include "proxy/upstream.h"
#include "sandbox/confine.h"
#include "sandbox/network.h"

static const struct timeouts usual_timeouts = {
    .head = 30 * SECOND,
    .dial = DIAL_SECONDS * SECOND,
    .idle = 600 * SECOND,
    .linger = 30 * SECOND,
};

static void *read_items(struct arena *arena, size_t count, size_t size)
{
    void *items = arena_alloc(arena, count * size);
    if (read(STDIN_FILENO, items, count * size) != (ssize_t)(count * size))
        _exit(EXIT_SETUP_FAILED);
    return items;
}

/* Text stays behind: nothing here reads an origin, and upstream_read finds the rest again. */
static struct network_plan read_network_plan(struct arena *arena)
{
    const struct network_plan *sent = read_items(arena, 1, sizeof *sent);
    struct network_plan network = {sent->hosts, sent->proxy_port, sent->reach, sent->publish};
    network.asks = sent->asks ? "--ask" : NULL;
    network.hosts.items = read_items(arena, network.hosts.count, sizeof(struct host_rule));
    network.reach.items = read_items(arena, network.reach.count, sizeof(struct forward));
    network.publish.items = read_items(arena, network.publish.count, sizeof(struct forward));
    return network;
}

static bool report(bool confined, const struct error *error)
{
    return write_all(CHANNEL_FD, confined ? &(struct error){0} : error, sizeof *error) && confined;
}

/* The listeners, and last the channel to the publisher if there is one. */
static bool receive_sockets(struct relay_sockets *sockets)
{
    int fds[MAX_RELAY_LISTENERS + 1];
    size_t count = COUNT(fds);
    if (receive_with_fds(CHANNEL_FD, &(char){0}, 1, fds, &count, 0) != 1 ||
        count != sockets->listener_count + !!sockets->publish_count)
        return false;
    memcpy(sockets->listeners, fds, sockets->listener_count * sizeof *fds);
    sockets->inward = sockets->publish_count ? fds[sockets->listener_count] : -1;
    return true;
}

static bool be_relay(void *data, struct error *error)
{
    struct relay_sockets *sockets = data;
    close(STDERR_FILENO);
    prctl(PR_SET_NAME, "hutch-relay");
    struct timeouts timeouts = usual_timeouts;
    timeouts.dial +=
        sockets->may_wait_for_person * (MAX_QUESTIONS_OF_A_DIAL * ASK_SECONDS * SECOND);
    struct relay *relay = relay_create(&timeouts, error);
    if (report(relay && relay_confine(error), error) && receive_sockets(sockets) &&
        close(CHANNEL_FD) == 0)
        relay_run(relay, sockets);
    return true;
}

/* Gives the broker's end of their channel, or -1. */
static int start_relay(const struct network_plan *network, struct error *error)
{
    int ours;
    scoped_fd theirs = -1;
    if (!make_channel(&theirs, &ours, error))
        return -1;
    struct relay_sockets sockets = {
        .outward = theirs,
        .publish_count = network->publish.count,
        .reach_count = network->reach.count,
        .listener_count = network->publish.count + network->reach.count + !!network->proxy_port,
        .may_wait_for_person = network->asks,
    };
    struct helper_task task = {"the relay", be_relay, &sockets, .fds = (int[]){CHANNEL_FD, theirs},
                               2};
    return helper_start(&(struct helper){0}, &task, error) ? ours : -1;
}

/* The broker is PID 1 of a namespace, so the kernel ends the relay and the dialers with it. */
static void be_broker(struct network_plan *network, char *const *words, struct arena *arena)
{
    struct services services = {words[0], words[0] ? words[1] : NULL,
                                words[0] ? USER_NAMESPACE_FD : -1};
    struct error error;
    int relay = proxy_detach("hutch-broker", &error) ? start_relay(network, &error) : -1;
    bool confined = relay >= 0 && drop_privileges(&error) &&
                    (!network->proxy_port || upstream_read(network, environ, arena, &error));
    if (report(confined, &error))
        broker_run(network, &services, relay, CHANNEL_FD);
}

static void be_publisher(const struct network_plan *network)
{
    struct error error;
    struct sandbox sandbox = {.user_namespace = USER_NAMESPACE_FD,
                              .net_namespace = NET_NAMESPACE_FD};
    bool inside = enter_network(&sandbox, &error) && (fd_close_others(CHANNEL_FD + 1, NULL, 0) ||
                                                      fail_errno(&error, "close descriptors"));
    if (report(inside && proxy_detach("hutch-publisher", &error) && drop_privileges(&error),
               &error))
        publisher_run(network, CHANNEL_FD);
}

int proxy_main(struct arena *arena, char *const *words)
{
    if (words[0] && same(words[0], "connect") && words[1] && words[2] && words[3])
        return tunnel_main(arena, words[1], words[2], words[3]);

    int type = 0;
    getsockopt(CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (!*words || type != SOCK_SEQPACKET) {
        say("hutch starts its proxy itself; see --allow-host in hutch run --help");
        return EXIT_SETUP_FAILED;
    }
    struct network_plan network = read_network_plan(arena);
    if (same(*words, "broker"))
        be_broker(&network, words + 1, arena);
    else
        be_publisher(&network);
    return 0;
}
