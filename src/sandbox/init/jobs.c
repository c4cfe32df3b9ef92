#include "sandbox/init/jobs.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/init/pty.h"

/* This is PID 1 of its own namespace, so to `kill` -1 is every other process inside. */
enum { EVERYONE = -1 };

struct reaper {
    const struct launch *launch;
    int channel, tty;
    pid_t command; /* 0 once it has ended */
    int64_t deadline;
    bool suspended, done;
};

/* Reaping them, rather than leaving them to the kernel, adds their cpu time to init's. */
static int kill_everyone(void)
{
    int reaped = 0;
    /* Sent again each time, for a child that was being forked. */
    while (kill(EVERYONE, SIGKILL) == 0 && wait(NULL) > 0)
        for (reaped++; waitpid(-1, NULL, WNOHANG) > 0;)
            reaped++;
    return reaped;
}

static void command_ended(struct reaper *reaper, int status)
{
    const struct launch *launch = reaper->launch;
    reaper->command = 0;
    send_report(reaper->channel, REPORT_ENDED, status, NULL, NULL);
    if (launch->plan->loosened.outlive_command)
        return;
    int left = kill_everyone();
    if (left)
        send_report(reaper->channel, REPORT_SWEPT, left, NULL, NULL);
    reaper->deadline = NEVER;
    reaper->done = status == 0 && !launch->lingers;
}

static void reap(struct reaper *reaper)
{
    int status;
    pid_t pid;
    while (!reaper->done && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) != 0) {
        if (pid < 0) {
            reaper->done = reaper->launch->plan->loosened.outlive_command;
            return;
        }
        if (pid != reaper->command)
            continue;
        if (!WIFSTOPPED(status))
            command_ended(reaper, status);
        else if (reaper->tty >= 0 && !reaper->suspended)
            send_report(reaper->channel, REPORT_STOPPED, WSTOPSIG(status), NULL, NULL);
    }
}

/* A terminal would signal the whole job, and so does this. Init itself ignores the signal. */
static void pass_signal(const struct reaper *reaper, int signal)
{
    if (!reaper->command)
        return;
    pid_t group = getpgid(reaper->command);
    if (group <= 0 || reaper->launch->plan->loosened.keep_session)
        kill(reaper->command, signal);
    else
        kill(group == getpid() ? 0 : -group, signal);
}

static void resume(struct reaper *reaper, bool foreground)
{
    if (reaper->tty >= 0 && reaper->command) {
        /* A shell inside may have given the terminal to one of its own jobs. */
        bool has_terminal = tcgetpgrp(reaper->tty) != getpid();
        if (foreground != has_terminal)
            pty_give(reaper->tty, foreground ? getpgid(reaper->command) : getpid());
    }
    if (reaper->suspended)
        kill(EVERYONE, SIGCONT);
    else
        pass_signal(reaper, SIGCONT);
    reaper->suspended = false;
}

static void serve_request(struct reaper *reaper)
{
    struct request request;
    if (!receive_request(reaper->channel, &request)) {
        reaper->channel = -1;
        reaper->done = !reaper->launch->plan->loosened.outlive_caller;
        return;
    }
    switch (request.kind) {
    case REQUEST_RELEASE:
        break;
    case REQUEST_SIGNAL:
        pass_signal(reaper, request.value);
        break;
    case REQUEST_SUSPEND:
        reaper->suspended = true;
        kill(EVERYONE, SIGSTOP);
        break;
    case REQUEST_RESUME:
        resume(reaper, request.value);
        break;
    case REQUEST_END:
        kill_everyone();
        reaper->done = true;
        break;
    }
}

static void expire(struct reaper *reaper)
{
    send_report(reaper->channel, REPORT_EXPIRED, 0, NULL, NULL);
    kill_everyone();
    reaper->command = 0;
    reaper->deadline = NEVER;
}

static int watch_children(struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int fd = sigprocmask(SIG_BLOCK, &signals, NULL) < 0 ? -1 : signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0)
        fail_errno(error, "watch the command");
    return fd;
}

void reaper_main(const struct launch *launch, int channel, pid_t command, int gate, int tty)
{
    struct error error = {.text = "init is not PID 1, so its signals would reach the host"};
    if (getpid() != 1)
        exit_failed(channel, REPORT_FAILED, 0, &error);
    int children = watch_children(&error);
    if (children < 0 || !drop_capabilities(&error) ||
        !(send(gate, "", 1, MSG_NOSIGNAL) == 1 || fail_errno(&error, "start the command")))
        exit_failed(channel, REPORT_FAILED, 0, &error);

    struct reaper reaper = {
        .launch = launch,
        .channel = channel,
        .tty = tty,
        .command = command,
        .deadline = launch->deadline ? launch->deadline : NEVER,
    };
    for (reap(&reaper); !reaper.done;) {
        struct pollfd events[] = {{children, POLLIN}, {reaper.channel, POLLIN}};
        struct signalfd_siginfo child;
        if (poll(events, COUNT(events), clock_poll_timeout(reaper.deadline)) < 0 && errno != EINTR)
            return;
        if (events[0].revents && read(children, &child, sizeof child) > 0)
            reap(&reaper);
        if (events[1].revents && !reaper.done)
            serve_request(&reaper);
        if (reaper.deadline <= clock_now())
            expire(&reaper);
    }
}
