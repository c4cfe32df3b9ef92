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
#include "proxy/dial.h"
#include "proxy/http.h"

struct broker {
    const struct network_plan *network;
    int relay, journal;
    size_t dialers;
};

/* A field of the errand, or nothing if it has no NUL. */
static struct span field(const char *text, size_t size)
{
    size_t length = strnlen(text, size);
    return (struct span){text, length < size ? length : 0};
}

/* The target is parsed again from its text, so that what is matched is the one true spelling. */
static bool read_target(const struct errand *errand, struct endpoint *target)
{
    if (!field(errand->target.host, sizeof errand->target.host).size || !errand->target.port)
        return false;
    scoped_arena arena = {0};
    struct error ignored;
    return endpoint_parse(target, span_of(endpoint_text(&arena, &errand->target, 0)), &ignored) &&
           target->port == errand->target.port && same(target->host, errand->target.host);
}

static bool is_request(const struct errand *errand, size_t size)
{
    if (errand->purpose != PURPOSE_PLAIN)
        return errand->purpose == PURPOSE_TUNNEL;
    size_t room = size - offsetof(struct errand, path);
    struct span path = field(errand->path, room < sizeof errand->path ? room : sizeof errand->path);
    return http_method_is_plain(field(errand->method, sizeof errand->method)) &&
           span_visible(path) && span_skip(&path, "/");
}

bool broker_admits(const struct network_plan *network, const struct errand *errand, size_t size,
                   struct outcome *outcome)
{
    *outcome = (struct outcome){.id = errand->id};
    bool whole = size > offsetof(struct errand, path);
    if (whole && errand->purpose == PURPOSE_REACH && errand->forward < network->reach.count) {
        outcome->target = network->reach.items[errand->forward].target;
        return true;
    }

    struct endpoint target;
    if (!whole || !is_request(errand, size) || !read_target(errand, &target)) {
        outcome_set(outcome, VERDICT_REFUSED,
                    "a request named its host in an odd form, and not as NAME[:PORT] or a plain "
                    "address");
        return false;
    }
    outcome->target = target;
    if (policy_match(network, &target))
        return true;

    scoped_arena arena = {0};
    outcome->missing = target;
    outcome_set(outcome, VERDICT_REFUSED, "%s is not among the allowed hosts",
                endpoint_text(&arena, &target, 0));
    return false;
}

static void answer(int relay, const struct outcome *outcome, int server)
{
    send_with_fds(relay, outcome, sizeof *outcome, &server, server >= 0);
}

/* The journal comes first, so that whatever the command learns is already on record. */
static void conclude(const struct broker *broker, const struct outcome *outcome, int server)
{
    if (write_all(broker->journal, outcome, sizeof *outcome))
        answer(broker->relay, outcome, server);
}

static _Noreturn void run_dialer(const struct broker *broker, const struct errand *errand,
                                 struct outcome *outcome)
{
    /* A lookup takes no deadline. By the time of this alarm the relay has answered for itself. */
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    alarm(DIAL_SECONDS);

    int server = errand->purpose == PURPOSE_REACH
                     ? dial_forward(outcome, clock_now() + DIAL_SECONDS * SECOND / 2)
                     : dial_host(broker->network, errand, outcome);
    conclude(broker, outcome, server);
    _exit(0);
}

static bool serve_errand(struct broker *broker)
{
    struct errand errand = {0};
    ssize_t size = read(broker->relay, &errand, sizeof errand);
    if (size <= 0)
        return false;

    struct outcome outcome;
    if (broker_admits(broker->network, &errand, (size_t)size, &outcome)) {
        pid_t dialer = fork();
        if (dialer == 0)
            run_dialer(broker, &errand, &outcome);
        if (dialer > 0) {
            broker->dialers++;
            return true;
        }
        outcome_set(&outcome, VERDICT_FAILED, "the proxy cannot start a process: %s",
                    strerror(errno));
    }
    conclude(broker, &outcome, -1);
    return true;
}

static void reap(struct broker *broker, int exits)
{
    struct signalfd_siginfo ignored;
    if (read(exits, &ignored, sizeof ignored) > 0)
        while (broker->dialers && waitpid(-1, NULL, WNOHANG) > 0)
            broker->dialers--;
}

void broker_run(const struct network_plan *network, int relay, int journal)
{
    struct broker broker = {.network = network, .relay = relay, .journal = journal};
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    scoped_fd exits = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);

    while (exits >= 0) {
        struct pollfd watched[] = {
            {.fd = exits, .events = POLLIN},
            {.fd = relay, .events = broker.dialers < MAX_CONNECTIONS ? POLLIN : 0},
        };
        if (poll(watched, COUNT(watched), -1) < 0 && errno != EINTR)
            return;
        if (watched[0].revents)
            reap(&broker, exits);
        if (watched[1].revents && !serve_errand(&broker))
            return;
    }
}

/* On loopback a connect ends at once unless the server's queue is full, so this needs no dialers.
 */
void usher_run(const struct network_plan *network, int relay)
{
    struct errand errand = {0};
    while (read(relay, &errand, sizeof errand) > 0 && errand.forward < network->publish.count) {
        struct outcome outcome = {
            .id = errand.id,
            .target = network->publish.items[errand.forward].target,
        };
        scoped_fd server = dial_forward(&outcome, clock_now() + 10 * SECOND);
        answer(relay, &outcome, server);
    }
}
