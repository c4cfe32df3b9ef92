#include "proxy/broker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "proxy/http.h"

struct broker {
    const struct network_plan *network;
    const struct services *services;
    int relay, supervisor;
    size_t dialers;
};

/* A field of the request, or nothing if it has no NUL. */
static struct span field(const char *text, size_t size)
{
    size_t length = strnlen(text, size);
    return (struct span){text, length < size ? length : 0};
}

/* The target is parsed again from its text, so that what is matched is its canonical spelling. */
static bool read_target(const struct dial_request *request, struct endpoint *target)
{
    if (!field(request->target.host, sizeof request->target.host).size || !request->target.port)
        return false;
    scoped_arena arena = {0};
    struct error ignored;
    return endpoint_parse(target, span_of(endpoint_text(&arena, &request->target, 0)), &ignored) &&
           target->port == request->target.port && same(target->host, request->target.host);
}

static bool is_request(const struct dial_request *request, size_t size)
{
    if (request->purpose != PURPOSE_PLAIN)
        return request->purpose == PURPOSE_TUNNEL;
    size_t room = size - offsetof(struct dial_request, path);
    struct span path =
        field(request->path, room < sizeof request->path ? room : sizeof request->path);
    return http_method_is_plain(field(request->method, sizeof request->method)) &&
           span_visible(path) && span_skip(&path, "/");
}

bool broker_admits(const struct network_plan *network, const struct dial_request *request,
                   size_t size, struct dial_reply *reply)
{
    *reply = (struct dial_reply){.id = request->id};
    bool whole = size > offsetof(struct dial_request, path);
    if (whole && request->purpose == PURPOSE_REACH && request->forward < network->reach.count) {
        reply->target = network->reach.items[request->forward].target;
        return true;
    }

    struct endpoint target;
    if (!whole || !is_request(request, size) || !read_target(request, &target)) {
        reply_set(reply, REPLY_REFUSED,
                  "a request named its host in an odd form, and not as NAME[:PORT] or a plain "
                  "address");
        return false;
    }
    reply->target = target;
    if (policy_match(network, &target))
        return true;

    scoped_arena arena = {0};
    reply->missing = target;
    reply_set(reply, REPLY_REFUSED, "%s is not among the allowed hosts",
              endpoint_text(&arena, &target, 0));
    return false;
}

/* The supervisor hears first, so that whatever the command learns is already on record. */
static void conclude(const struct broker *broker, const struct dial_reply *reply, int server)
{
    if (write_all(broker->supervisor, reply, sizeof *reply))
        send_with_fds(broker->relay, reply, sizeof *reply, &server, server >= 0);
}

static _Noreturn void run_dialer(const struct broker *broker, const struct dial_request *request,
                                 struct dial_reply *reply)
{
    /* getaddrinfo takes no deadline. When this alarm comes, the relay has already sent a 504. */
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm(DIAL_SECONDS);

    int64_t deadline = clock_now() + DIAL_SECONDS * SECOND / 2;
    bool is_reach = request->purpose == PURPOSE_REACH;
    int server;
    if (is_reach && broker->network->reach.items[request->forward].is_service) {
        server = dial_service(broker->services, reply, deadline);
    } else {
        /* What reads a name server's answers has no use for it. */
        fd_close(&(int){broker->services->proof});
        server = is_reach ? dial_reached(broker->network, reply, deadline)
                          : dial_asking(broker->network, request, broker->supervisor, reply);
    }
    conclude(broker, reply, server);
    _exit(0);
}

static bool serve_request(struct broker *broker)
{
    struct dial_request request = {0};
    ssize_t size = read(broker->relay, &request, sizeof request);
    if (size <= 0)
        return false;

    struct dial_reply reply;
    if (broker_admits(broker->network, &request, (size_t)size, &reply) ||
        can_ask_about(broker->network, &reply)) {
        pid_t dialer = fork();
        if (dialer == 0)
            run_dialer(broker, &request, &reply);
        if (dialer > 0) {
            broker->dialers++;
            return true;
        }
        reply_set(&reply, REPLY_FAILED, "the proxy cannot start a process: %s", strerror(errno));
    }
    conclude(broker, &reply, -1);
    return true;
}

/* The supervisor hears of the retirement last, so that it knows that the relay has been told. */
static void take_signal(struct broker *broker, int signals)
{
    static const struct dial_reply retire = {.kind = REPLY_RETIRE};
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) > 0 && signal.ssi_signo == SIGUSR1 &&
        write_all(broker->relay, &retire, sizeof retire))
        write_all(broker->supervisor, &retire, sizeof retire);
    while (broker->dialers && waitpid(-1, NULL, WNOHANG) > 0)
        broker->dialers--;
}

void broker_run(const struct network_plan *network, const struct services *services, int relay,
                int supervisor)
{
    struct broker broker = {network, services, relay, supervisor};
    static const struct dial_reply wind_down = {.kind = REPLY_WIND_DOWN};
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGUSR1);
    signal(SIGCHLD, SIG_DFL);
    scoped_fd signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);

    for (bool is_winding_down = false; signals >= 0;) {
        struct pollfd watched[] = {
            {.fd = signals, .events = POLLIN},
            {.fd = relay, .events = broker.dialers < MAX_CONNECTIONS ? POLLIN : 0},
            {.fd = is_winding_down ? -1 : supervisor, .events = POLLRDHUP},
        };
        if (poll(watched, COUNT(watched), -1) < 0 && errno != EINTR)
            return;
        if (watched[0].revents)
            take_signal(&broker, signals);
        if (watched[1].revents && !serve_request(&broker))
            return;
        is_winding_down |= watched[2].revents != 0;
        if (watched[2].revents && !write_all(relay, &wind_down, sizeof wind_down))
            return;
    }
}

/* On loopback a connect ends at once unless the server's queue is full, so no dialer is needed. */
void publisher_run(const struct network_plan *network, int relay)
{
    struct dial_request request = {0};
    while (read(relay, &request, sizeof request) > 0 && request.forward < network->publish.count) {
        struct dial_reply reply = {
            .id = request.id,
            .target = network->publish.items[request.forward].target,
        };
        scoped_fd server = dial_forward(&reply, clock_now() + 10 * SECOND);
        send_with_fds(relay, &reply, sizeof reply, &server, server >= 0);
    }
}
