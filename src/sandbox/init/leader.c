#include "sandbox/init/leader.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "sandbox/channel.h"
#include "sandbox/init/pty.h"

struct leader {
    const struct job_process *job;
    pid_t command;
    bool is_suspended;
};

static _Noreturn void end_as(const struct leader *leader, int status)
{
    /* A leader's exit hangs up the group in the foreground, in which a server may be left. */
    pty_give(leader->job->tty, getpid());
    if (WIFSIGNALED(status)) {
        sigset_t none = {0};
        kill(getpid(), WTERMSIG(status));
        sigfillset(&none);
        sigdelset(&none, WTERMSIG(status));
        sigprocmask(SIG_SETMASK, &none, NULL);
    }
    _exit(WEXITSTATUS(status));
}

static void hear_from_command(const struct leader *leader)
{
    for (int status; waitpid(leader->command, &status, WNOHANG | WUNTRACED) > 0;) {
        if (!WIFSTOPPED(status))
            end_as(leader, status);
        struct report stopped = {REPORT_STOPPED, leader->job->slot, WSTOPSIG(status)};
        if (!leader->is_suspended)
            send_report(leader->job->channel, &stopped);
    }
}

static void obey(struct leader *leader, struct request request)
{
    int signal = (int)request.value;
    if (request.kind == REQUEST_SUSPEND || request.kind == REQUEST_RESUME) {
        leader->is_suspended = request.kind == REQUEST_SUSPEND;
        signal = leader->is_suspended ? SIGSTOP : SIGCONT;
    }
    if (request.kind == REQUEST_RESUME)
        pty_resume(leader->job->tty, leader->command, request.value);
    pid_t group = getpgid(leader->command);
    pid_t target = group > 1 ? -group : leader->command;
    kill(target, signal);
    if (request.kind == REQUEST_CANCEL)
        kill(target, SIGCONT);
}

static _Noreturn void lead(struct leader leader, int children)
{
    const struct job_process *job = leader.job;
    const int kept[] = {job->channel, job->gate, job->tty, children};
    fd_close_others(0, kept, COUNT(kept));
    for (struct pollfd events[] = {{children, POLLIN}, {job->gate, POLLIN}};;) {
        struct signalfd_siginfo child;
        struct request request;
        poll(events, COUNT(events), -1);
        if (events[0].revents && read(children, &child, sizeof child) > 0)
            hear_from_command(&leader);
        if (events[1].revents && receive_request(job->gate, &request, NULL))
            obey(&leader, request);
        else if (events[1].revents)
            events[1].fd = -1;
    }
}

bool lead_session(struct job_process *job, struct error *error)
{
    sigset_t all, children = {0}, none = {0};
    sigfillset(&all);
    sigaddset(&children, SIGCHLD);
    scoped_fd events = signalfd(-1, &children, SFD_CLOEXEC);
    pid_t pid = events < 0 || sigprocmask(SIG_SETMASK, &all, NULL) < 0 ? -1 : fork();
    if (pid < 0)
        return fail_as(error, ERROR_FORK, "fork the command");
    /* Both set the group, so that it is there for whichever comes first. */
    setpgid(pid, 0);
    if (pid > 0)
        lead((struct leader){job, pid}, events);
    return ((job->setup.terminal.in_background || pty_give(job->tty, getpid())) &&
            sigprocmask(SIG_SETMASK, &none, NULL) == 0) ||
           fail_errno(error, "give the command its terminal");
}
