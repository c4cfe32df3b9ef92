#include "proxy/processes.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/helper.h"
#include "base/text.h"
#include "proxy/broker.h"
#include "proxy/confine.h"
#include "proxy/relay.h"
#include "proxy/upstream.h"
#include "sandbox/confine.h"

static const struct timeouts timeouts = {
    .head = 30 * SECOND,
    .dial = DIAL_SECONDS * SECOND,
    .idle = 600 * SECOND,
    .linger = 30 * SECOND,
};

/* A message has a limited size and a list has none, so each item is a message of its own. */
static bool send_items(int channel, const void *items, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        if (!send_with_fds(channel, (const char *)items + i * size, size, NULL, 0))
            return false;
    return true;
}

static void *receive_items(struct arena *arena, size_t count, size_t size)
{
    char *items = arena_alloc(arena, count * size);
    for (size_t i = 0; i < count; i++)
        if (recv(CHANNEL_FD, items + i * size, size, 0) != (ssize_t)size)
            _exit(EXIT_SETUP_FAILED);
    return items;
}

bool send_network_plan(int channel, const struct network_plan *network)
{
    return send_items(channel, network, 1, sizeof *network) &&
           send_items(channel, network->hosts.items, network->hosts.count,
                      sizeof(struct host_rule)) &&
           send_items(channel, network->reach.items, network->reach.count,
                      sizeof(struct forward)) &&
           send_items(channel, network->publish.items, network->publish.count,
                      sizeof(struct forward));
}

/* Text stays behind: nothing here reads an origin, and upstream_read finds the rest again. */
static struct network_plan receive_network_plan(struct arena *arena)
{
    const struct network_plan *sent = receive_items(arena, 1, sizeof *sent);
    struct network_plan network = {sent->hosts, sent->proxy_port, sent->reach, sent->publish};
    network.hosts.items = receive_items(arena, network.hosts.count, sizeof(struct host_rule));
    network.reach.items = receive_items(arena, network.reach.count, sizeof(struct forward));
    network.publish.items = receive_items(arena, network.publish.count, sizeof(struct forward));
    return network;
}

static bool report(bool confined, const struct error *error)
{
    return write_all(CHANNEL_FD, confined ? &(struct error){0} : error, sizeof *error) && confined;
}

/* Joining another user's namespace cancels the parent-death signal, so it is asked for again. */
static bool detach(const char *name, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || prctl(PR_SET_NAME, name) < 0 || setsid() < 0 ||
        chdir("/") < 0 || !helper_die_with_parent() || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(error, "detach from the caller");
    return true;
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
    struct relay *relay = relay_create(&timeouts, error);
    if (report(relay && relay_confine(error), error) && receive_sockets(sockets) &&
        close(CHANNEL_FD) == 0)
        relay_run(relay, sockets);
    return true;
}

/* Gives the broker's end of their channel, or -1. */
static int start_relay(const struct network_plan *network, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 ||
        fcntl(ends[1], F_SETFL, O_NONBLOCK) < 0) {
        fail_errno(error, "make a socket pair");
        return -1;
    }
    scoped_fd theirs = ends[1];
    struct relay_sockets sockets = {
        .outward = theirs,
        .publish_count = network->publish.count,
        .reach_count = network->reach.count,
        .listener_count = network->publish.count + network->reach.count + !!network->proxy_port,
    };
    struct helper_task task = {"the relay", be_relay, &sockets, .fds = (int[]){CHANNEL_FD, theirs},
                               2};
    return helper_start(&(struct helper){0}, &task, error) ? ends[0] : -1;
}

/* The broker is PID 1 of a namespace, so the kernel ends the relay and the dialers with it. */
static void be_broker(struct network_plan *network, struct arena *arena)
{
    struct error error;
    int relay = detach("hutch-broker", &error) ? start_relay(network, &error) : -1;
    bool confined = relay >= 0 && drop_privileges(&error) &&
                    (!network->proxy_port || upstream_read(network, environ, arena, &error));
    if (report(confined, &error) && close(CHANNEL_FD) == 0)
        broker_run(network, relay, JOURNAL_FD);
}

static void be_publisher(const struct network_plan *network)
{
    struct error error;
    bool inside =
        (setns(USER_NAMESPACE_FD, CLONE_NEWUSER) == 0 &&
         setns(NET_NAMESPACE_FD, CLONE_NEWNET) == 0 && fd_close_others(CHANNEL_FD + 1, NULL, 0)) ||
        fail_errno(&error, "enter the sandbox's network");
    if (report(inside && detach("hutch-publisher", &error) && drop_privileges(&error), &error))
        publisher_run(network, CHANNEL_FD);
}

int proxy_main(struct arena *arena, char *const *words)
{
    int type = 0;
    getsockopt(CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (!*words || type != SOCK_SEQPACKET) {
        say("hutch starts its proxy itself; see --allow-host in hutch run --help");
        return EXIT_SETUP_FAILED;
    }
    struct network_plan network = receive_network_plan(arena);
    if (same(*words, "broker"))
        be_broker(&network, arena);
    else
        be_publisher(&network);
    return 0;
}
