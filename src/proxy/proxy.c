#include "proxy/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "proxy/flow.h"
#include "sandbox/namespaces.h"
#include "spec/units.h"

/* All that the broker learns of the caller's environment. The publisher gets the first alone. */
static const char *const passed_variables[] = {
    "LD_LIBRARY_PATH", "RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES", "https_proxy", "HTTPS_PROXY",
    "http_proxy",      "HTTP_PROXY",  "all_proxy",   "ALL_PROXY",   "no_proxy",    "NO_PROXY",
};

bool make_channel(int *ours, int *theirs, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a socket pair");
    *ours = ends[0];
    *theirs = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0 || fail_errno(error, "set up a socket");
}

/* A file and not a message, so that writing a long list of hosts waits for no reader. */
static bool write_plan(int file, const struct network_plan *network, struct error *error)
{
    return (file >= 0 && write_all(file, network, sizeof *network) &&
            write_all(file, network->hosts.items,
                      network->hosts.count * sizeof(struct host_rule)) &&
            write_all(file, network->reach.items, network->reach.count * sizeof(struct forward)) &&
            write_all(file, network->publish.items,
                      network->publish.count * sizeof(struct forward)) &&
            lseek(file, 0, SEEK_SET) == 0) ||
           fail_errno(error, "write the network's plan");
}

/* The first `count` of the passed variables. */
static char **environment_of(const struct plan *plan, size_t count, struct arena *arena)
{
    char **env = arena_alloc(arena, (count + 1) * sizeof *env), **next = env;
    for (size_t i = 0; i < count; i++) {
        const char *name = passed_variables[i], *value = env_get(plan->context->env, name);
        /* A copy would outlast init's wiping of the environment, so this points into it. */
        if (value)
            *next++ = (char *)value - strlen(name) - strlen("=");
    }
    return env;
}

static bool publish(const struct forward *forward, int *listener, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(forward->port), {htonl(INADDR_LOOPBACK)}};
    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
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

/* Starts the publisher in the network of `sandbox`, or the broker if that is NULL. */
static bool start_process(struct proxy *proxy, const struct sandbox *sandbox, struct error *error)
{
    scoped_arena arena = {0};
    scoped_fd input = memfd_create("network", MFD_CLOEXEC), theirs = -1;
    if (!write_plan(input, proxy->plan->network, error) ||
        !make_channel(sandbox ? &proxy->publisher_channel : &proxy->channel, &theirs, error))
        return false;

    int fds[NET_NAMESPACE_FD + 1] = {input, -1, -1, [CHANNEL_FD] = theirs};
    struct helper_task task = {.fds = fds, .fd_count = CHANNEL_FD + 1, .memory = 1 * GIB};
    if (sandbox) {
        task.name = "the publisher";
        task.argv = (char *[]){"hutch", "proxy", "publisher", NULL};
        task.env = environment_of(proxy->plan, 1, &arena);
        fds[task.fd_count++] = sandbox->user_namespace;
        fds[task.fd_count++] = sandbox->net_namespace;
        return helper_start(&proxy->publisher, &task, error);
    }
    task.name = "the broker";
    task.argv = (char *[]){"hutch", "proxy", "broker", NULL};
    task.env = environment_of(proxy->plan, COUNT(passed_variables), &arena);
    task.namespaces = CLONE_NEWUSER | CLONE_NEWPID;
    for (int attempts = 0; !helper_start(&proxy->broker, &task, error);)
        if (!wait_for_namespaces(&attempts))
            return fail_namespaces(error, "create the proxy's namespaces");
    return true;
}

bool proxy_start(struct proxy *proxy, const struct plan *plan, struct error *error)
{
    *proxy = (struct proxy){.plan = plan, .channel = -1, .publisher_channel = -1};
    each (forward, &plan->network->publish)
        if (!publish(forward, &proxy->listeners[proxy->listener_count++], error))
            return false;
    return start_process(proxy, NULL, error);
}

static bool attach(struct proxy *proxy, struct sandbox *sandbox, struct error *error)
{
    bool publishes = proxy->plan->network->publish.count;
    proxy->state = publishes ? PROXY_AWAITS_PUBLISHER : PROXY_AWAITS_TWO;
    for (size_t i = 0; i < sandbox->listener_count; i++)
        proxy->listeners[proxy->listener_count++] = fd_take(&sandbox->listeners[i]);
    return !publishes || start_process(proxy, sandbox, error);
}

int proxy_event_fd(const struct proxy *proxy)
{
    if (proxy->state == PROXY_AWAITS_PUBLISHER)
        return proxy->publisher_channel;
    return proxy->state == PROXY_STARTED ? -1 : proxy->channel;
}

static void close_listeners(struct proxy *proxy)
{
    while (proxy->listener_count)
        fd_close(&proxy->listeners[--proxy->listener_count]);
}

/* No copy is kept, so if the relay ends, clients are refused and do not wait in a queue. */
static bool hand_over(struct proxy *proxy, struct error *error)
{
    /* The sockets that a listener accepts inherit its options. */
    for (size_t i = 0; i < proxy->listener_count; i++)
        if (!prepare_socket(proxy->listeners[i]))
            return fail_errno(error, "set up a listener");
    if (proxy->publisher_channel >= 0)
        proxy->listeners[proxy->listener_count++] = fd_take(&proxy->publisher_channel);
    if (!send_with_fds(proxy->channel, "", 1, proxy->listeners, proxy->listener_count))
        return fail_errno(error, "hand over the listeners");
    close_listeners(proxy);
    return true;
}

bool proxy_advance(struct proxy *proxy, struct sandbox *sandbox, struct error *error)
{
    if (proxy->state == PROXY_STARTED)
        return attach(proxy, sandbox, error);

    struct helper *helper =
        proxy->state == PROXY_AWAITS_PUBLISHER ? &proxy->publisher : &proxy->broker;
    ssize_t got = read(proxy_event_fd(proxy), error, sizeof *error);
    if (got < 0 && errno != ECONNRESET)
        return fail_errno(error, "hear from %s", helper->task.name);
    /* If the channel has closed, the helper is ending, and may be able to say why. */
    if (got != sizeof *error)
        return helper_wait(helper, error) && fail(error, "one of its processes ended");
    return !error->text[0] && (++proxy->state != PROXY_SERVING || hand_over(proxy, error));
}

void proxy_stop(struct proxy *proxy)
{
    helper_stop(&proxy->broker);
    helper_stop(&proxy->publisher);
    close_listeners(proxy);
    fd_close(&proxy->publisher_channel);
    fd_close(&proxy->channel);
}
