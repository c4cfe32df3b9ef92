#include "sandbox/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/init/command.h"
#include "sandbox/init/tag.h"
#include "sandbox/session_call.h"

struct slot {
    int tag;     /* -1 if the slot is free. Held open, so that its number is not used again. */
    pid_t pid;   /* 0 once it is reaped */
    int64_t due; /* of the next sweep */
    unsigned quiet_sweeps;
    struct outcome outcome;
};

struct init {
    const struct launch *launch;
    struct arena *arena;
    int channel, proc, children;
    struct slot slots[CALL_SLOTS];
};

/* When init cannot do its duty it exits, and the kernel kills all that is left. */
static void require(bool condition)
{
    if (!condition)
        _exit(EXIT_SETUP_FAILED);
}

static void conclude(const struct init *init, struct slot *slot)
{
    siginfo_t child;
    slot->outcome.alone = waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0;
    require(send_with_fds(init->channel, &slot->outcome, sizeof slot->outcome, NULL, 0));
    fd_close(&slot->tag);
    *slot = (struct slot){.tag = -1, .due = NEVER};
}

static void prepare(struct init *init, struct slot *slot, const int fds[PREPARE_FDS])
{
    slot->outcome.slot = (unsigned)(slot - init->slots);
    slot->tag = tag_renew(init->proc);
    slot->pid = slot->tag < 0 ? -1 : sys_clone(0, -1, NULL);
    if (slot->pid == 0)
        call_become(init->launch, fds, init->arena);
    if (slot->pid < 0) {
        slot->outcome.fork_error = errno;
        conclude(init, slot);
    }
}

static void obey(struct init *init)
{
    struct order order;
    int fds[PREPARE_FDS];
    size_t count = COUNT(fds);
    require(receive_with_fds(init->channel, &order, sizeof order, fds, &count, 0) == sizeof order &&
            order.slot < CALL_SLOTS);

    struct slot *slot = &init->slots[order.slot];
    switch (order.kind) {
    case ORDER_PREPARE:
        require(count == COUNT(fds) && slot->tag < 0);
        prepare(init, slot, fds);
        break;
    case ORDER_END:
        if (slot->tag >= 0)
            slot->due = MIN(slot->due, order.moment);
        break;
    }
    while (count)
        fd_close(&fds[--count]);
}

static void reap(struct init *init)
{
    struct signalfd_siginfo signal;
    (void)!read(init->children, &signal, sizeof signal);

    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
        for (struct slot *slot = init->slots; slot < init->slots + CALL_SLOTS; slot++) {
            /* A command that asks to be traced by its parent reports stops too. */
            if (slot->pid != pid || WIFSTOPPED(status))
                continue;
            slot->pid = 0;
            slot->outcome.wait_status = status;
            slot->outcome.usage = usage;
            if (!slot->outcome.expired)
                conclude(init, slot);
        }
    }
}

static void sweep(const struct init *init, struct slot *slot)
{
    pid_t others[CALL_SLOTS];
    for (size_t i = 0; i < CALL_SLOTS; i++)
        others[i] = &init->slots[i] == slot ? 0 : init->slots[i].pid;

    bool found;
    require(tag_kill(init->proc, slot->tag, others, COUNT(others), &found));
    slot->outcome.expired = true;
    slot->quiet_sweeps = found ? 0 : slot->quiet_sweeps + 1;
    slot->due = clock_now() + MILLISECOND;

    /* One sweep can miss a child whose number is given out but who is not yet to be seen. */
    if (slot->pid == 0 && slot->quiet_sweeps >= 2)
        conclude(init, slot);
}

static void take_turn(struct init *init)
{
    int64_t due = NEVER;
    for (struct slot *slot = init->slots; slot < init->slots + CALL_SLOTS; slot++)
        due = MIN(due, slot->due);
    struct pollfd watch[] = {{init->children, POLLIN}, {init->channel, POLLIN}};
    require(poll(watch, COUNT(watch), clock_poll_timeout(due)) >= 0 || errno == EINTR);

    if (watch[0].revents)
        reap(init);
    if (watch[1].revents)
        obey(init);
    int64_t now = clock_now();
    for (struct slot *slot = init->slots; slot < init->slots + CALL_SLOTS; slot++)
        if (slot->due <= now)
            sweep(init, slot);
}

void session_serve_calls(const struct launch *launch, int channel, struct arena *arena)
{
    /* One fence around all the calls, so that each can reach the sockets that another has bound. */
    struct error error;
    const int nothing[] = {STDIO_NULL, STDIO_NULL, STDIO_NULL};
    if (!command_take_stdio(launch->plan, nothing, channel, &error) ||
        !forbid_new_privileges(&error) || !fence_sockets(launch->plan, &error))
        exit_failed(channel, REPORT_FAILED, 0, &error);

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);

    struct init init = {
        .launch = launch,
        .arena = arena,
        .channel = channel,
        .proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .children = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK),
    };
    require(init.proc >= 0 && init.children >= 0);
    for (size_t i = 0; i < CALL_SLOTS; i++)
        init.slots[i] = (struct slot){.tag = -1, .due = NEVER};
    require(send_report(channel, REPORT_FILTERED, 0, NULL, NULL));
    for (;;)
        take_turn(&init);
}
