#include "proxy/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "proxy/processes.h"
#include "sandbox/namespaces.h"
#include "spec/units.h"

/* All that the broker learns of the caller's environment. The publisher gets the first alone. */
static const char *const passed_variables[] = {
    "LD_LIBRARY_PATH", "RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES", "https_proxy", "HTTPS_PROXY",
    "http_proxy",      "HTTP_PROXY",  "all_proxy",   "ALL_PROXY",   "no_proxy",    "NO_PROXY",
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

/* If the channel has closed, the helper is ending, and may be able to say why. */
static bool await_report(int channel, struct helper *helper, struct error *error)
{
    if (TEMP_FAILURE_RETRY(read(channel, error, sizeof *error)) == sizeof *error)
        return !error->text[0];
    return helper_wait(helper, error) && fail(error, "one of its processes ended");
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

bool proxy_start(struct proxy *proxy, const struct plan *plan, struct error *error)
{
    *proxy = (struct proxy){.plan = plan, .control = -1, .journal = -1};
    each (forward, &plan->network->publish)
        if (!publish(forward, &proxy->published[proxy->published_count++], error))
            return false;

    scoped_fd control = -1;
    scoped_fd journal = -1;
    if (!make_channel(&proxy->control, &control, error) ||
        !make_channel(&proxy->journal, &journal, error) || !unblock(proxy->journal, error))
        return false;

    scoped_arena arena = {0};
    struct helper_task task = {
        .name = "the broker",
        .argv = (char *[]){"hutch", "proxy", "broker", NULL},
        .env = environment_of(plan, COUNT(passed_variables), &arena),
        .fds = (int[]){-1, -1, -1, [CHANNEL_FD] = control, [JOURNAL_FD] = journal},
        .fd_count = JOURNAL_FD + 1,
        .namespaces = CLONE_NEWUSER | CLONE_NEWPID,
        .memory = 1 * GIB,
    };
    for (int attempts = 0; !helper_start(&proxy->broker, &task, error);)
        if (!wait_for_namespaces(&attempts))
            return fail_namespaces(error, "create the proxy's namespaces");
    /* If the broker has ended, this fails, and proxy_attach finds out why. */
    fd_close(&control);
    if (!send_network_plan(proxy->control, plan->network))
        shutdown(proxy->control, SHUT_WR);
    return true;
}

static bool start_publisher(struct proxy *proxy, const struct sandbox *sandbox, int *channel,
                            struct error *error)
{
    scoped_fd theirs = -1;
    if (!make_channel(channel, &theirs, error))
        return false;
    scoped_arena arena = {0};
    struct helper_task task = {
        .name = "the publisher",
        .argv = (char *[]){"hutch", "proxy", "publisher", NULL},
        .env = environment_of(proxy->plan, 1, &arena),
        .fds = (int[]){-1, -1,
                       -1, [CHANNEL_FD] = theirs, [USER_NAMESPACE_FD] = sandbox->user_namespace,
                       [NET_NAMESPACE_FD] = sandbox->net_namespace},
        .fd_count = NET_NAMESPACE_FD + 1,
        .memory = 1 * GIB,
    };
    if (!helper_start(&proxy->publisher, &task, error))
        return false;
    fd_close(&theirs);
    if (!send_network_plan(*channel, proxy->plan->network))
        shutdown(*channel, SHUT_WR);
    return await_report(*channel, &proxy->publisher, error) && unblock(*channel, error);
}

static bool hand_over(const struct proxy *proxy, const struct sandbox *sandbox, int publisher,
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
    if (publisher >= 0)
        fds[count++] = publisher;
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
    scoped_fd publisher = -1;
    bool attached = !proxy->published_count || start_publisher(proxy, sandbox, &publisher, error);
    /* One report is the broker's and one the relay's. */
    for (int reports = 0; reports < 2; reports++)
        attached = attached && await_report(proxy->control, &proxy->broker, error);
    attached = attached && hand_over(proxy, sandbox, publisher, error);
    close_setup(proxy);
    return attached || fail_within(error, "cannot start the proxy");
}

void proxy_stop(struct proxy *proxy)
{
    helper_stop(&proxy->broker);
    helper_stop(&proxy->publisher);
    close_setup(proxy);
    fd_close(&proxy->journal);
}
