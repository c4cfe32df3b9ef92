/* A job's process has its command run in the guest, and behaves on the host as that does there. */
#include <errno.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/text.h"
#include "runsc/host.h"
#include "runsc/wire.h"
#include "sandbox/channel.h"
#include "sandbox/init/command.h"

struct stand_in {
    struct job_process *job;
    int own[WIRE_STREAMS]; /* our ends */
    int signals;
};

/* Every job is lost with it, so this is reported of the whole sandbox. */
static _Noreturn void lose_guest(const struct stand_in *stand_in)
{
    struct error error;
    fail(&error, "gVisor ended before the command did; if that happens again, " RUNSC_CURE
                 ", or else raise --memory");
    error.kind = ERROR_RUNTIME;
    exit_failed(stand_in->job->channel, NO_SLOT, 0, &error);
}

/* Init kills a process whose tag it cannot read. Nothing of runsc's may trace this one anyway. */
static bool stay_in_reach(struct stand_in *stand_in, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    return (prctl(PR_SET_DUMPABLE, 1) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0 &&
            (stand_in->signals = signalfd(-1, &all, 0)) >= 0) ||
           fail_errno(error, "take over the signals");
}

/* The guest has a terminal of its own, so this one only carries the bytes. */
static bool make_raw(int tty, struct error *error)
{
    struct termios modes;
    if (tcgetattr(tty, &modes) < 0)
        return fail_errno(error, "read the terminal's modes");
    cfmakeraw(&modes);
    return tcsetattr(tty, TCSANOW, &modes) == 0 || fail_errno(error, "set the terminal's modes");
}

/* gVisor may see another owner, and would then not let the command open /dev/stdin. */
static void open_to_guest(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC)
        fchmod(fd, 0666);
}

/* The guest knows nothing of the plan or of this process, so the setup has to say it all. */
static struct message pack_setup(const struct job_process *job)
{
    struct job_setup setup = job->setup;
    setup.env = (string_list){0};
    for (char **variable = job->envp; *variable; variable++)
        *list_push(job->arena, &setup.env) = *variable;
    each (variable, &job->setup.env)
        *list_push(job->arena, &setup.env) = *variable;

    struct rlimit files;
    if (!setup.inherited.open_files && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setup.inherited = (struct inherited){files.rlim_cur, umask(0)};
    for (int fd = 0; fd < JOB_FDS; fd++) {
        if (job->tty >= 0 && setup.fds[fd] == job->tty)
            setup.fds[fd] = FD_TERMINAL;
    }
    open_to_guest(setup.fds[0]);
    return job_setup_pack(&setup, job->arena);
}

static void add_streams(struct message *message, const struct job_process *job)
{
    static const char *const names[JOB_FDS] = {"in", "out", "err", "script"};
    const int *fds = job->setup.fds;
    for (int fd = 0; fd < JOB_FDS; fd++) {
        if (fds[fd] >= 0 && fds[fd] != job->tty) {
            message_add_number(message, names[fd], message->fd_count);
            message_add_fd(message, fds[fd]);
        }
    }
    struct stat out, err;
    message_add_number(message, "merged",
                       fstat(fds[1], &out) == 0 && fstat(fds[2], &err) == 0 &&
                           out.st_ino == err.st_ino && out.st_dev == err.st_dev);
    message_add_number(message, "terminal", job->tty >= 0);
    message_add_fd(message, job->tty);
}

static bool send_job(struct stand_in *stand_in, struct error *error)
{
    const struct job_process *job = stand_in->job;
    int line[2], input[2], gate[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line) < 0 || pipe(input) < 0 || pipe(gate) < 0)
        return fail_errno(error, "make a channel to gVisor");
    stand_in->own[WIRE_LINE] = line[0];
    stand_in->own[WIRE_SETUP] = input[1];
    stand_in->own[WIRE_GATE] = gate[0];

    struct message message = message_new(job->arena, "job");
    message_add_fd(&message, line[1]);
    message_add_fd(&message, input[0]);
    message_add_fd(&message, gate[1]);
    add_streams(&message, job);
    if (!message_send(job->launch->runtime->fd, &message))
        lose_guest(stand_in);

    /* A reader of the job's output must not wait for our copies. */
    const int kept[] = {line[0],      input[1],  gate[0], stand_in->signals,
                        job->channel, job->gate, job->tty};
    return fd_close_others(0, kept, COUNT(kept)) || fail_errno(error, "close the job's streams");
}

static bool await_start(struct stand_in *stand_in, const struct message *setup, struct error *error)
{
    struct job_process *job = stand_in->job;
    struct buffer packet = {.arena = job->arena};
    message_flatten(setup, &packet);
    write_all(stand_in->own[WIRE_SETUP], packet.bytes, packet.size); /* the gate tells the rest */
    fd_close(&stand_in->own[WIRE_SETUP]);

    struct refusal refusal;
    if (read(stand_in->own[WIRE_GATE], &refusal, sizeof refusal) != sizeof refusal) {
        fd_close(&job->gate);
        return true;
    }
    errno = refusal.code;
    switch (refusal.step) {
    case REFUSED_FORK:
        return fail_as(error, ERROR_FORK, "fork the command");
    case REFUSED_DIRECTORY:
        return fail_as(error, ERROR_DIRECTORY, "start in %s", job->setup.cwd);
    case REFUSED_EXEC:
        return fail_as(error, ERROR_EXEC, "run %s", job->setup.program);
    case REFUSED_SETUP:
        break;
    }
    fail_errno(error, "confine the command under gVisor");
    return fail_hint(error, RUNSC_CURE);
}

static void pass_signal(const struct stand_in *stand_in)
{
    struct signalfd_siginfo info;
    if (read(stand_in->signals, &info, sizeof info) != sizeof info || info.ssi_signo == SIGPIPE)
        return;
    struct order order = {(int)info.ssi_signo};
    if (order.signal == SIGWINCH)
        ioctl(stand_in->job->tty, TIOCGWINSZ, &order.window);
    send(stand_in->own[WIRE_LINE], &order, sizeof order, MSG_DONTWAIT);
}

static _Noreturn void end_as(const struct job_process *job, const struct news *news)
{
    struct job_end end = {.killed = news->processes,
                          .cpu_seconds = (double)news->cpu_microseconds / 1e6,
                          .peak_memory = news->peak_memory & INT64_MAX};
    send_report(job->channel, &(struct report){REPORT_USAGE, job->slot, .end = end});
    if (!WIFEXITED(news->wait_status)) {
        /* By system call, since glibc will not touch the two signals that it keeps for threads. */
        int signal = WTERMSIG(news->wait_status);
        uint64_t only = UINT64_C(1) << ((signal - 1) & 63);
        prctl(PR_SET_DUMPABLE, 0);
        kill(getpid(), signal);
        syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &only, NULL, sizeof only);
        kill(getpid(), SIGKILL);
    }
    _exit(WEXITSTATUS(news->wait_status));
}

/* From the background this stops the process, until the supervisor has taken the keyboard. */
static void claim_keyboard(int tty)
{
    sigset_t stop = {0};
    sigaddset(&stop, SIGTTOU);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    tcdrain(tty);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

static void hear_news(const struct stand_in *stand_in)
{
    struct news news;
    ssize_t got;
    /* If the guest closed the line with an order unread, one ECONNRESET comes ahead of its news. */
    do
        got = recv(stand_in->own[WIRE_LINE], &news, sizeof news, 0);
    while (got < 0 && errno == ECONNRESET);
    if (got != sizeof news)
        lose_guest(stand_in);
    if (news.wants_keys)
        claim_keyboard(stand_in->job->tty);
    else if (!WIFSTOPPED(news.wait_status))
        end_as(stand_in->job, &news);
    else if (stand_in->job->tty >= 0)
        kill(getpid(), SIGSTOP);
}

bool runsc_stand_in(struct job_process *job, struct error *error)
{
    struct stand_in stand_in = {job};
    /* A shared terminal is lent when the command stops to read it, and gVisor stops no reader. */
    if (job->tty >= 0 && job->setup.fds[0] == job->tty && job->setup.fds[1] != job->tty)
        job->setup.fds[0] = FD_NONE;
    struct message setup = pack_setup(job);
    if (!stay_in_reach(&stand_in, error) || (job->tty >= 0 && !make_raw(job->tty, error)) ||
        !send_job(&stand_in, error) || !await_start(&stand_in, &setup, error))
        return false;

    struct pollfd events[] = {{stand_in.signals, POLLIN}, {stand_in.own[WIRE_LINE], POLLIN}};
    for (;;) {
        if (poll(events, COUNT(events), -1) < 0)
            continue;
        if (events[0].revents)
            pass_signal(&stand_in);
        if (events[1].revents)
            hear_news(&stand_in);
    }
}
