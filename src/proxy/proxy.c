#include "proxy/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "proxy/broker.h"
#include "proxy/cell.h"
#include "proxy/relay.h"
#include "sandbox/confine.h"
#include "sandbox/namespaces.h"

static const struct timeouts timeouts = {
    .head = 30 * SECOND,
    .dial = DIAL_SECONDS * SECOND,
    .idle = 600 * SECOND,
    .linger = 30 * SECOND,
};

static bool make_channel(int *one, int *other, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a socket pair");
    *one = ends[0];
    *other = ends[1];
    return true;
}

static bool unblock(int fd, struct error *error)
{
    return fcntl(fd, F_SETFL, O_NONBLOCK) == 0 || fail_errno(error, "set up a socket");
}

/* Each process says once, with an error whose text is empty, that it is confined; or why not. */

static void report(int channel, bool confined, struct error *error)
{
    if (confined)
        *error = (struct error){0};
    if (!write_all(channel, error, sizeof *error) || !confined)
        _exit(EXIT_SETUP_FAILED);
}

static bool await_report(int channel, struct error *error)
{
    if (TEMP_FAILURE_RETRY(read(channel, error, sizeof *error)) != sizeof *error)
        return fail(error, "one of its processes ended");
    return !error->text[0];
}

static bool take_role(const char *name, const int *kept, size_t count, struct error *error)
{
    return (prctl(PR_SET_NAME, name) == 0 && fd_close_others(0, kept, count)) ||
           fail_errno(error, "close the caller's descriptors");
}

/*
 * Should the supervisor die before the parent-death signal is set, the report fails or the channels
 * close, and that ends the process too.
 */
static bool leave_caller(struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    bool left = sigprocmask(SIG_SETMASK, &all, NULL) == 0 && setsid() >= 0 && chdir("/") == 0 &&
                prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
    return left || fail_errno(error, "detach from the caller");
}

/* The listeners, and last the channel to the usher if there is one. */
static bool receive_sockets(const struct network_plan *network, int control,
                            struct relay_sockets *sockets)
{
    sockets->publish_count = network->publish.count;
    sockets->reach_count = network->reach.count;
    sockets->listener_count = network->publish.count + network->reach.count + !!network->proxy_port;

    int fds[MAX_RELAY_LISTENERS + 1];
    size_t count = COUNT(fds);
    if (receive_with_fds(control, &(char){0}, 1, fds, &count, 0) != 1 ||
        count != sockets->listener_count + !!network->publish.count)
        return false;
    memcpy(sockets->listeners, fds, sockets->listener_count * sizeof *fds);
    sockets->inward = network->publish.count ? fds[sockets->listener_count] : -1;
    return true;
}

static _Noreturn void be_relay(const struct network_plan *network, int control, int broker)
{
    struct error error;
    struct relay *relay = NULL;
    bool confined = take_role("hutch-relay", (int[]){control, broker}, 2, &error) &&
                    unblock(broker, &error) && (relay = relay_create(&timeouts, &error)) &&
                    enter_cell(&error);
    report(control, confined, &error);

    struct relay_sockets sockets = {.outward = broker};
    if (receive_sockets(network, control, &sockets) && close(control) == 0)
        relay_run(relay, &sockets);
    _exit(0);
}

static bool start_relay(const struct network_plan *network, int control, int *relay,
                        struct error *error)
{
    scoped_fd broker = -1;
    if (!make_channel(relay, &broker, error))
        return false;
    pid_t pid = fork();
    if (pid == 0)
        be_relay(network, control, broker);
    return pid > 0 || fail_errno(error, "start the relay");
}

/* The broker is PID 1 of a namespace, so the kernel ends the relay and the dialers with it. */
static _Noreturn void be_broker(const struct network_plan *network, int control, int journal)
{
    struct error error;
    int relay = -1;
    bool confined = take_role("hutch-broker", (int[]){control, journal}, 2, &error) &&
                    leave_caller(&error) && start_relay(network, control, &relay, &error) &&
                    drop_privileges(&error);
    report(control, confined, &error);
    close(control);
    broker_run(network, relay, journal);
    _exit(0);
}

static _Noreturn void be_usher(const struct network_plan *network, const struct sandbox *sandbox,
                               int relay)
{
    struct error error;
    bool inside = (setns(sandbox->user_namespace, CLONE_NEWUSER) == 0 &&
                   setns(sandbox->net_namespace, CLONE_NEWNET) == 0) ||
                  fail_errno(&error, "enter the sandbox's network");
    bool confined = inside && take_role("hutch-usher", &relay, 1, &error) && leave_caller(&error) &&
                    drop_privileges(&error);
    report(relay, confined, &error);
    usher_run(network, relay);
    _exit(0);
}

static bool publish(const struct forward *forward, int *listener, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(forward->port), {htonl(INADDR_LOOPBACK)}};
    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* SO_REUSEADDR is for a run that follows another at once. A live listener still wins. */
    if (*listener >= 0 &&
        setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(*listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(*listener, SOMAXCONN) == 0)
        return true;

    fail_errno(error, "listen on port %u of the host", forward->port);
    if (errno == EADDRINUSE || errno == EACCES)
        fail_hint(error, "choose another with --publish PORT:%u", forward->target.port);
    return fail_within(error, "%s", forward->origin);
}

bool proxy_start(struct proxy *proxy, const struct network_plan *network, struct error *error)
{
    *proxy = (struct proxy){.network = network, .control = -1, .journal = -1};
    each (forward, &network->publish)
        if (!publish(forward, &proxy->published[proxy->published_count++], error))
            return false;

    scoped_fd control = -1;
    scoped_fd journal = -1;
    if (!make_channel(&proxy->control, &control, error) ||
        !make_channel(&proxy->journal, &journal, error) || !unblock(proxy->journal, error))
        return false;

    struct patience patience = {0};
    pid_t broker;
    do
        broker = sys_clone(CLONE_NEWUSER | CLONE_NEWPID, -1, NULL);
    while (broker < 0 && wait_for_namespaces(&patience));
    if (broker == 0)
        be_broker(network, control, journal);
    if (broker < 0)
        return fail_namespaces(error, "create the proxy's namespaces");
    proxy->broker = broker;
    return true;
}

static bool start_usher(struct proxy *proxy, const struct sandbox *sandbox, int *channel,
                        struct error *error)
{
    scoped_fd relay = -1;
    if (!make_channel(channel, &relay, error))
        return false;
    pid_t usher = fork();
    if (usher == 0)
        be_usher(proxy->network, sandbox, relay);
    if (usher < 0)
        return fail_errno(error, "start the usher");
    proxy->usher = usher;
    fd_close(&relay);
    return await_report(*channel, error) && unblock(*channel, error);
}

static bool hand_over(const struct proxy *proxy, const struct sandbox *sandbox, int usher,
                      struct error *error)
{
    int fds[MAX_FORWARDS + MAX_LISTENERS + 1];
    memcpy(fds, proxy->published, proxy->published_count * sizeof *fds);
    memcpy(fds + proxy->published_count, sandbox->listeners, sandbox->listener_count * sizeof *fds);
    size_t count = proxy->published_count + sandbox->listener_count;

    /* Accepted sockets inherit TCP_NODELAY, which the relay has no call to set. */
    for (size_t i = 0; i < count; i++)
        if (!unblock(fds[i], error) ||
            setsockopt(fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
            return fail_errno(error, "set up a listener");
    if (usher >= 0)
        fds[count++] = usher;
    return send_with_fds(proxy->control, "", 1, fds, count) ||
           fail_errno(error, "hand over the listeners");
}

static void close_setup(struct proxy *proxy)
{
    fd_close(&proxy->control);
    while (proxy->published_count)
        fd_close(&proxy->published[--proxy->published_count]);
}

bool proxy_attach(struct proxy *proxy, const struct sandbox *sandbox, struct error *error)
{
    scoped_fd usher = -1;
    bool attached = !proxy->published_count || start_usher(proxy, sandbox, &usher, error);
    /* One report is the broker's and one the relay's. */
    for (int reports = 0; reports < 2; reports++)
        attached = attached && await_report(proxy->control, error);
    attached = attached && hand_over(proxy, sandbox, usher, error);
    close_setup(proxy);
    return attached || fail_within(error, "cannot start the proxy");
}

void proxy_stop(struct proxy *proxy)
{
    pid_t children[] = {proxy->broker, proxy->usher};
    for (size_t i = 0; i < COUNT(children); i++)
        if (children[i])
            kill(children[i], SIGKILL);
    close_setup(proxy);
    fd_close(&proxy->journal);
    for (size_t i = 0; i < COUNT(children); i++)
        if (children[i])
            TEMP_FAILURE_RETRY(waitpid(children[i], NULL, 0));
    proxy->broker = proxy->usher = 0;
}
