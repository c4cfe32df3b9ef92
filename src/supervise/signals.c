#include "supervise/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"

/* `signals` ends with 0. */
static sigset_t set_of(const int *signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    return set;
}

#define CANCELLING SIGINT, SIGTERM, SIGHUP, SIGQUIT

static int take_over(sigset_t read, struct error *error)
{
    sigset_t blocked = read;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    int fd = -1;
    if (sigprocmask(SIG_BLOCK, &blocked, NULL) < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        (fd = signalfd(-1, &read, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        fail_errno(error, "take over the signals");
    return fd;
}

int signals_open(struct error *error)
{
    return take_over(set_of((int[]){CANCELLING, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT, 0}),
                     error);
}

int signals_open_fatal(struct error *error)
{
    return take_over(set_of((int[]){CANCELLING, SIGPIPE, 0}), error);
}

int signals_next(int signals, bool *typed)
{
    struct signalfd_siginfo arrived;
    struct sigaction action;
    while (read(signals, &arrived, sizeof arrived) == sizeof arrived) {
        if (typed)
            *typed = arrived.ssi_code == SI_KERNEL;
        if (sigaction((int)arrived.ssi_signo, NULL, &action) < 0 || action.sa_handler != SIG_IGN)
            return (int)arrived.ssi_signo;
    }
    return 0;
}

bool signal_cancels(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

void signals_release(void)
{
    sigset_t cancelling = set_of((int[]){CANCELLING, 0});
    while (sigtimedwait(&cancelling, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &cancelling, NULL);
}

void die_of(int signal)
{
    sigset_t set = set_of((int[]){signal, 0});
    (void)raise(signal);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

/* A session's leader has no shell above it, and its caller expects an exit code. */
void die_of_interrupt(void)
{
    signals_release();
    if (getsid(0) != getpid())
        raise(SIGINT);
}

void stop_self(bool whole_group, int64_t deadline)
{
    timer_t alarm;
    struct sigevent wake = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    bool has_alarm = deadline != NEVER && timer_create(CLOCK_MONOTONIC, &wake, &alarm) == 0;
    if (has_alarm)
        timer_settime(alarm, TIMER_ABSTIME,
                      &(struct itimerspec){.it_value = clock_timespec(deadline)}, NULL);

    sigset_t stop = set_of((int[]){SIGTSTP, 0});
    kill(whole_group ? 0 : getpid(), SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    if (has_alarm)
        timer_delete(alarm);
}
