#include "proxy/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "control/control.h"
#include "proxy/flow.h"
#include "sandbox/namespaces.h"
#include "sandbox/network.h"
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

static bool publish(struct forward *forward, int *listener, struct error *error)
{
    struct sockaddr_in address = {AF_INET, htons(forward->port), {htonl(INADDR_LOOPBACK)}};
    *listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* SO_REUSEADDR is for a run that follows another at once. A live listener still wins. */
    if (*listener >= 0 &&
        setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(*listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(*listener, SOMAXCONN) == 0 &&
        getsockname(*listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0) {
        forward->port = ntohs(address.sin_port);
        return true;
    }
    if (forward->is_picked && forward->port) {
        forward->port = 0;
        fd_close(listener);
        return publish(forward, listener, error);
    }

    fail_errno(error, "listen on port %u of the host", forward->port);
    if (errno == EADDRINUSE || errno == EACCES)
        fail_hint(error, "choose another with --publish PORT:%u, where 0 picks a free one",
                  forward->target.port);
    return fail_within(error, "%s", forward->origin);
}

const char *services_home(const struct plan *plan)
{
    const char *cwd = plan->caller.cwd;
    return plan->workspace && !path_within(cwd, plan->workspace) ? plan->workspace : cwd;
}

static bool names_service(const struct network_plan *network)
{
    each (forward, &network->reach)
        if (forward->is_service)
            return true;
    return false;
}

/* Starts the publisher in the network of `sandbox`, or the broker if that is NULL. */
static bool start_process(struct proxy *proxy, const struct sandbox *sandbox, struct error *error)
{
    scoped_arena arena = {0};
    scoped_fd input = memfd_create("network", MFD_CLOEXEC), theirs = -1;
    if (!write_plan(input, proxy->plan->network, error) ||
        !make_channel(sandbox ? &proxy->publisher_channel : &proxy->channel, &theirs, error))
        return false;

    int fds[] = {input, -1, -1, [CHANNEL_FD] = theirs, -1, -1, [KEEPER_FD] = proxy->keeper};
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
    char *argv[6] = {"hutch", "proxy", "broker"};
    scoped_fd proof = names_service(proxy->plan->network) ? control_proof() : -1;
    if (proof >= 0) {
        argv[3] = (char *)control_folder(&arena, proxy->plan->caller.env);
        argv[4] = (char *)services_home(proxy->plan);
        fds[task.fd_count++] = proof;
    } else if (names_service(proxy->plan->network)) {
        return fail_errno(error, "open the user namespace");
    }
    task.fd_count = proxy->keeper < 0 ? task.fd_count : COUNT(fds);
    task.argv = argv;
    task.env = environment_of(proxy->plan, COUNT(passed_variables), &arena);
    task.namespaces = CLONE_NEWUSER | CLONE_NEWPID;
    for (int attempts = 0; !helper_start(&proxy->broker, &task, error);)
        if (!wait_for_namespaces(&attempts))
            return fail_namespaces(error, "create the proxy's namespaces");
    return true;
}

bool proxy_start(struct proxy *proxy, const struct plan *plan, int keeper, struct error *error)
{
    *proxy = (struct proxy){.plan = plan, .channel = -1, .publisher_channel = -1, .keeper = keeper};
    each (forward, &plan->network->publish)
        if (!publish(forward, &proxy->listeners[proxy->listener_count++], error))
            return false;
    return start_process(proxy, NULL, error);
}

static bool attach(struct proxy *proxy, const struct sandbox *sandbox, struct error *error)
{
    bool publishes = proxy->plan->network->publish.count;
    proxy->state = publishes ? PROXY_AWAITS_PUBLISHER : PROXY_AWAITS_TWO;
    return !publishes || start_process(proxy, sandbox, error);
}

struct opening {
    const struct sandbox *sandbox;
    uint16_t port;
    int socket;
};

static bool send_listener(void *data, struct error *error)
{
    struct opening *opening = data;
    struct sandbox handles = sandbox_empty();
    struct plan plan = {.listen_ports = {&opening->port, 1}};
    return enter_network(opening->sandbox, error) && open_listeners(&plan, &handles, error) &&
           (send_with_fds(opening->socket, "", 1, handles.listeners, 1) ||
            fail_errno(error, "hand over a listener"));
}

/* The helper makes a few calls, none of which waits for anything inside. */
static bool listen_inside(const struct sandbox *sandbox, uint16_t port, int *listener,
                          struct error *error)
{
    scoped_fd ours = -1, theirs = -1;
    *listener = -1;
    if (!make_channel(&ours, &theirs, error))
        return false;
    int fds[] = {theirs, sandbox->user_namespace, sandbox->net_namespace};
    struct opening opening = {sandbox, port, theirs};
    struct helper_task task = {"a listener", send_listener, &opening, .fds = fds, COUNT(fds)};
    return helper_run(&task, error) &&
           (receive_with_fds(ours, &(char){0}, 1, listener, &(size_t){1}, 0) == 1 ||
            fail_errno(error, "take a listener"));
}

static bool share(int listener, int *copy, struct error *error)
{
    return (*copy = fcntl(listener, F_DUPFD_CLOEXEC, 0)) >= 0 ||
           fail_errno(error, "share a listener");
}

bool proxy_start_wider(struct proxy *proxy, const struct plan *plan, const struct proxy *old,
                       const struct sandbox *sandbox, struct error *error)
{
    const struct network_plan *network = plan->network, none = {0};
    const struct network_plan *had = old && old->listener_count ? old->plan->network : &none;
    const int *kept = old ? old->listeners : NULL;
    bool is_open = true;
    *proxy = (struct proxy){.plan = plan, .channel = -1, .publisher_channel = -1};
    proxy->keeper = old ? old->keeper : -1;
    for (size_t i = 0; is_open && i < network->publish.count; i++) {
        int *next = &proxy->listeners[proxy->listener_count++];
        is_open = i < had->publish.count ? share(*kept++, next, error)
                                         : publish(&network->publish.items[i], next, error);
    }
    for (size_t i = 0; is_open && i < network->reach.count + !!network->proxy_port; i++) {
        int *next = &proxy->listeners[proxy->listener_count++];
        bool is_reach = i < network->reach.count;
        uint16_t port = is_reach ? network->reach.items[i].port : network->proxy_port;
        is_open = (is_reach ? i < had->reach.count : had->proxy_port)
                      ? share(*kept++, next, error)
                      : listen_inside(sandbox, port, next, error);
    }
    return is_open && start_process(proxy, NULL, error) && attach(proxy, sandbox, error);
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

void proxy_retire(struct proxy *proxy)
{
    close_listeners(proxy);
    if (proxy->broker.pid)
        kill(proxy->broker.pid, SIGUSR1);
}

/*
 * If the relay ends, clients must be refused and not wait in a queue. So copies are kept only in a
 * live sandbox, for the next proxy, and only until proxy_stop.
 */
static bool hand_over(struct proxy *proxy, struct error *error)
{
    /* The sockets that a listener accepts inherit its options. */
    for (size_t i = 0; i < proxy->listener_count; i++)
        if (!prepare_socket(proxy->listeners[i]))
            return fail_errno(error, "set up a listener");
    scoped_fd inward = proxy->listeners[proxy->listener_count] = fd_take(&proxy->publisher_channel);
    if (!send_with_fds(proxy->channel, "", 1, proxy->listeners,
                       proxy->listener_count + (inward >= 0)))
        return fail_errno(error, "hand over the listeners");
    if (!proxy->plan->context->live_name)
        close_listeners(proxy);
    return true;
}

bool proxy_advance(struct proxy *proxy, struct sandbox *sandbox, struct error *error)
{
    if (proxy->state == PROXY_STARTED) {
        for (size_t i = 0; i < sandbox->listener_count; i++)
            proxy->listeners[proxy->listener_count++] = fd_take(&sandbox->listeners[i]);
        return attach(proxy, sandbox, error);
    }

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
