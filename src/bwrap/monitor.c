#include "bwrap/monitor.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "bwrap/descriptors.h"
#include "bwrap/info.h"
#include "bwrap/messages.h"
#include "spec/units.h"

enum { EXIT_TIMEOUT = 124, EXIT_SIGNALED = 128 };

struct monitor {
    struct line *line;
    struct limits *limits;
    struct launch launch;
    struct sandbox sandbox;
    int signals;
    bool ready, blocked, expired, done;
    struct outcome outcome;
};

static int shell_code(int status)
{
    return WIFSIGNALED(status) ? EXIT_SIGNALED + WTERMSIG(status) : WEXITSTATUS(status);
}

static void finish(struct monitor *monitor, int exit_code)
{
    monitor->outcome.exit_code = exit_code;
    monitor->done = true;
}

static bool start(struct monitor *monitor, struct error *error)
{
    struct line *line = monitor->line;
    uint64_t timeout = line->plan.limits.timeout_ms;
    monitor->launch = (struct launch){
        .plan = &line->plan,
        .limits = monitor->limits,
        .stdio = {STDIO_INHERIT, STDIO_INHERIT, STDIO_INHERIT},
        .deadline = timeout ? clock_now() + (int64_t)timeout * MILLISECOND : NEVER,
        .held = line->info_fd >= 0 || line->status_fd >= 0 || line->block_fd >= 0,
        .needs_proc = limits_mechanism(monitor->limits, LIMIT_MEMORY) == BY_WATCH ||
                      limits_mechanism(monitor->limits, LIMIT_PIDS) == BY_WATCH ||
                      limits_mechanism(monitor->limits, LIMIT_PIDS) == BY_RLIMIT,
    };

    if (line->info_fd >= 0)
        *list_push(line->arena, &monitor->launch.withheld) = line->info_fd;

    struct report failure = {.kind = REPORT_FAILED};
    if (sandbox_start(&monitor->sandbox, &monitor->launch, line->arena, &failure.error))
        return true;
    if (!line->user_namespace_is_optional)
        return message_reword(line, &failure, error);
    line->user_namespace_is_optional = false;
    line->plan.loosened.shared_namespaces |= CLONE_NEWUSER;
    return start(monitor, error);
}

/*
 * Like bubblewrap, this process passes no signal on, and simply dies of them. But with limits it
 * has a cgroup to remove first. They are blocked only now, since the command inherits the mask.
 */
static bool catch_signals(struct monitor *monitor, struct error *error)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
    if (!line_is_limited(monitor->line))
        return true;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(fatal); i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, fatal[i]);
    }
    return (sigprocmask(SIG_BLOCK, &set, NULL) == 0 &&
            (monitor->signals = signalfd(-1, &set, SFD_CLOEXEC)) >= 0) ||
           fail_errno(error, "watch for signals");
}

/* Unless something is mounted over it, the root is one more tmpfs that the command can fill. */
static void attach_limits(struct monitor *monitor)
{
    const struct sandbox *sandbox = &monitor->sandbox;
    size_t count = sandbox->scratch_count;
    int *scratch = arena_alloc(monitor->line->arena, (count + 1) * sizeof *scratch);
    memcpy(scratch, sandbox->scratch, count * sizeof *scratch);
    if (!plan_mount_at(&monitor->line->plan, "/"))
        scratch[count++] = sandbox->root;
    limits_attach(monitor->limits, sandbox->proc, scratch, count);
}

static bool on_ready(struct monitor *monitor, struct error *error)
{
    monitor->ready = true;
    attach_limits(monitor);
    if (!info_started(monitor->line, monitor->sandbox.pid, error))
        return false;
    monitor->blocked = monitor->line->block_fd >= 0;
    if (monitor->launch.held && !monitor->blocked)
        sandbox_release(&monitor->sandbox);
    return true;
}

static bool on_report(struct monitor *monitor, struct error *error)
{
    struct report report;
    sandbox_receive(&monitor->sandbox, &report);
    switch (report.kind) {
    case REPORT_READY:
        return on_ready(monitor, error);
    case REPORT_FAILED:
    case REPORT_NOT_STARTED:
        if (!monitor->ready)
            info_started(monitor->line, monitor->sandbox.pid, error);
        return message_reword(monitor->line, &report, error);
    case REPORT_ENDED:
        finish(monitor, shell_code(report.value));
        break;
    case REPORT_EXPIRED:
        monitor->expired = true;
        finish(monitor, EXIT_TIMEOUT);
        break;
    case REPORT_GONE:
        /* Where there is no init, this is the command's exec. Its pidfd tells the rest. */
        fd_close(&monitor->sandbox.channel);
        break;
    case REPORT_FILTERED:
    case REPORT_STOPPED:
    case REPORT_SWEPT:
        break;
    }
    return true;
}

static void on_unblocked(struct monitor *monitor)
{
    char byte;
    if (read(monitor->line->block_fd, &byte, 1) < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    monitor->blocked = false;
    fd_close(&monitor->line->block_fd);
    sandbox_release(&monitor->sandbox);
}

static void on_signal(struct monitor *monitor)
{
    struct signalfd_siginfo received;
    if (read(monitor->signals, &received, sizeof received) != sizeof received)
        return;
    monitor->outcome.signal = (int)received.ssi_signo;
    finish(monitor, EXIT_SIGNALED + monitor->outcome.signal);
}

static bool await_event(struct monitor *monitor, struct error *error)
{
    struct sandbox *sandbox = &monitor->sandbox;
    enum { SANDBOX, SIGNALS, LIMITS, BLOCK };
    struct pollfd events[] = {
        [SANDBOX] = {sandbox->channel >= 0 ? sandbox->channel : sandbox->pidfd, POLLIN},
        [SIGNALS] = {monitor->signals, POLLIN},
        [LIMITS] = {limits_event_fd(monitor->limits), POLLIN},
        [BLOCK] = {monitor->blocked ? monitor->line->block_fd : -1, POLLIN},
    };
    int64_t check = limits_next_check(monitor->limits), deadline = monitor->launch.deadline;
    if (poll(events, COUNT(events), clock_poll_timeout(MIN(check, deadline))) < 0)
        return errno == EINTR || fail_errno(error, "wait for the sandbox");

    if (events[SANDBOX].revents && sandbox->channel >= 0)
        return on_report(monitor, error);
    if (events[SANDBOX].revents)
        finish(monitor, shell_code(sandbox_wait(sandbox, NULL)));
    else if (events[SIGNALS].revents)
        on_signal(monitor);
    else if (events[BLOCK].revents)
        on_unblocked(monitor);
    else if ((monitor->expired = deadline <= clock_now()))
        finish(monitor, EXIT_TIMEOUT);
    else if (limits_exceeded(monitor->limits))
        finish(monitor, EXIT_SIGNALED + SIGKILL);
    return true;
}

/* The tool that wrote the line knows nothing of these limits, so the message names the variable. */
static void explain_limits(struct monitor *monitor)
{
    const struct line *line = monitor->line;
    const struct limit_values *wanted = &line->plan.limits;
    struct arena *arena = line->arena;
    bool failed = monitor->outcome.exit_code != 0;
    struct limit_usage usage = limits_usage(monitor->limits, failed);

    const char *message = NULL;
    if (usage.out_of_memory) {
        monitor->outcome.exit_code = EXIT_SIGNALED + SIGKILL;
        message = arena_printf(arena, "Killed: the command needed more than HUTCH_MEMORY=%s",
                               format_size(arena, wanted->memory));
    } else if (monitor->expired) {
        message = arena_printf(arena, "Killed: the command ran longer than HUTCH_TIMEOUT=%s",
                               format_time(arena, wanted->timeout_ms));
    } else if (failed && usage.forks_refused) {
        message = arena_printf(arena, "The command wanted more processes than HUTCH_PIDS=%ju",
                               (uintmax_t)wanted->pids);
    }
    if (message)
        message_print(line, LOG_ERR, message);
}

static bool supervise(struct monitor *monitor, struct error *error)
{
    if (!catch_signals(monitor, error))
        return false;
    descriptors_let_go(monitor->line->arena);
    while (!monitor->done)
        if (!await_event(monitor, error))
            return false;
    if (line_is_limited(monitor->line))
        explain_limits(monitor);
    return true;
}

bool monitor_run(struct line *line, struct outcome *outcome, struct error *error)
{
    const struct loosened *loosened = &line->plan.loosened;
    if (line->die_with_parent && prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno(error, "tie the sandbox to its caller");
    /* If the caller ignores it, the kernel throws exit statuses away. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return fail_errno(error, "reset SIGCHLD");

    struct monitor monitor = {.line = line, .signals = -1};
    monitor.limits = limits_open(line->arena, &line->plan.limits, !loosened->no_init, error);
    if (!monitor.limits)
        return false;

    bool started = start(&monitor, error);
    bool ran = started && supervise(&monitor, error);
    if (started && !(ran && loosened->outlive_command))
        sandbox_close(&monitor.sandbox);
    limits_close(monitor.limits);
    fd_close(&monitor.signals);
    *outcome = monitor.outcome;
    return ran;
}
