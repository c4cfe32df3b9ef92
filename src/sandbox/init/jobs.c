#include "sandbox/init/jobs.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/init/command.h"
#include "sandbox/init/pty.h"
#include "sandbox/init/tag.h"

/* This is PID 1 of its own namespace, so to `kill` -1 is every other process inside. */
enum { EVERYONE = -1 };

struct slot {
    pid_t pid;      /* of the command; 0 once it is reaped */
    int tag;        /* or -1. It is held open, so that its number is not used again */
    int tty;        /* or -1. Init leads the session of an only job's terminal */
    int64_t end_at; /* when its processes are next to be killed */
    unsigned quiet_sweeps;
    bool suspended, cancelled;
    struct job_end end;
};

static const struct slot free_slot = {.tag = -1, .tty = -1, .end_at = NEVER};

struct init {
    const struct launch *launch;
    struct arena *arena;
    int channel, children, proc;
    LIST(struct slot) slots;
    bool is_terminating;
};

/* When init cannot do its duty it exits, and the kernel kills all that is left. */
static void require(bool condition)
{
    if (!condition)
        _exit(EXIT_SETUP_FAILED);
}

static void tell(const struct init *init, const struct slot *slot, struct report *report)
{
    report->slot = (unsigned)(slot - init->slots.items);
    require(send_report(init->channel, report) || init->launch->plan->loosened.outlive_caller);
}

/* Reaping them, rather than leaving them to the kernel, adds their cpu time to init's. */
static unsigned kill_everyone(void)
{
    unsigned reaped = 0;
    /* Sent again each time, for a child that was being forked. */
    while (kill(EVERYONE, SIGKILL) == 0 && wait(NULL) > 0)
        for (reaped++; waitpid(-1, NULL, WNOHANG) > 0;)
            reaped++;
    return reaped;
}

static void finish(const struct init *init, struct slot *slot)
{
    const struct launch *launch = init->launch;
    bool ends_all = launch->only_job && !launch->plan->loosened.outlive_command;
    siginfo_t child;
    slot->end.left_alone = waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0;
    if (ends_all && !slot->end.left_alone)
        slot->end.killed = kill_everyone();
    tell(init, slot, &(struct report){REPORT_ENDED, .end = slot->end});
    if (ends_all && slot->end.wait_status == 0 && !launch->lingers)
        _exit(0);
    fd_close(&slot->tag);
    *slot = free_slot;
}

static void child_changed(const struct init *init, struct slot *slot, int status,
                          const struct rusage *usage)
{
    if (WIFSTOPPED(status)) {
        if (slot->tty >= 0 && !slot->suspended)
            tell(init, slot, &(struct report){REPORT_STOPPED, .value = WSTOPSIG(status)});
        return;
    }
    slot->pid = 0;
    slot->end.wait_status = status;
    slot->end.wrote_blocks = usage->ru_oublock != 0;
    slot->end.cpu_seconds = cpu_seconds_of(usage);
    slot->end.peak_memory = (uint64_t)usage->ru_maxrss * 1024;
    if (slot->cancelled && !init->launch->only_job)
        slot->end_at = 0;
    else if (!slot->end.expired)
        finish(init, slot);
}

static void reap(const struct init *init)
{
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0)
        each (slot, &init->slots)
            if (slot->pid == pid)
                child_changed(init, slot, status, &usage);
    if (pid < 0 && (init->launch->plan->loosened.outlive_command || init->is_terminating))
        _exit(0);
}

/* Kills every process of the job. Among other jobs that takes several sweeps. */
static void expire(const struct init *init, struct slot *slot)
{
    slot->end.expired = true;
    if (init->launch->only_job) {
        kill_everyone();
        slot->end.wait_status = SIGKILL;
        finish(init, slot);
        return;
    }

    pid_t others[JOB_SLOTS];
    for (size_t i = 0; i < JOB_SLOTS; i++)
        others[i] = &init->slots.items[i] == slot ? 0 : init->slots.items[i].pid;
    bool found;
    require(tag_kill(init->proc, slot->tag, others, COUNT(others), &found));
    slot->quiet_sweeps = found ? 0 : slot->quiet_sweeps + 1;
    slot->end_at = clock_now() + MILLISECOND;

    /* One sweep can miss a child whose number is given out but who is not yet to be seen. */
    if (slot->pid == 0 && slot->quiet_sweeps >= 2)
        finish(init, slot);
}

static void fork_job(const struct init *init, struct slot *slot, int gate)
{
    require(!init->launch->only_job && gate >= 0 && slot->tag < 0);
    slot->tag = tag_renew(init->proc);
    pid_t pid = slot->tag < 0 ? -1 : sys_clone(0, -1, NULL);
    if (pid == 0)
        command_main((struct job_process){init->launch, init->arena,
                                          (unsigned)(slot - init->slots.items), init->channel, gate,
                                          .tty = -1});
    slot->pid = MAX(pid, 0);
    if (pid < 0) {
        struct report failure = {REPORT_FAILED};
        fail_as(&failure.error, ERROR_FORK, "fork the command");
        tell(init, slot, &failure);
        finish(init, slot);
    }
}

/* A terminal would signal the whole job, and so does this. Init itself ignores the signal. */
static void pass_signal(const struct init *init, const struct slot *slot, int signal)
{
    pid_t group = getpgid(slot->pid);
    bool is_inits = group == getpid();
    if (group <= 0 || init->launch->plan->loosened.keep_session ||
        (is_inits && !init->launch->only_job))
        kill(slot->pid, signal);
    else
        kill(is_inits ? 0 : -group, signal);
}

/* The supervisor of an only job stops with it, so nothing inside may go on unwatched. */
static void set_suspended(const struct init *init, struct slot *slot, bool suspended)
{
    int signal = suspended ? SIGSTOP : SIGCONT;
    if (init->launch->only_job && suspended != slot->suspended)
        kill(EVERYONE, signal);
    else
        pass_signal(init, slot, signal);
    slot->suspended = suspended;
}

static void resume(const struct init *init, struct slot *slot, bool in_foreground)
{
    if (slot->tty >= 0)
        pty_resume(slot->tty, slot->pid, in_foreground);
    set_suspended(init, slot, false);
}

/* Without it the supervisor cannot put a guard back, and ends the sandbox if one lapses. */
static void send_namespace(const struct init *init)
{
    scoped_fd namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (namespace >= 0)
        send_descriptor(init->channel, REPORT_NAMESPACE, NO_SLOT, namespace);
}

static void serve_request(struct init *init)
{
    struct request request;
    scoped_fd gate = -1;
    if (!receive_request(init->channel, &request, &gate)) {
        require(init->launch->plan->loosened.outlive_caller);
        init->channel = -1;
        return;
    }
    require(request.slot < init->slots.count);
    struct slot *slot = &init->slots.items[request.slot];
    if (request.kind != REQUEST_FORK && request.kind != REQUEST_TERMINATE && !slot->pid)
        return; /* the job ended while the request was on its way */

    switch (request.kind) {
    case REQUEST_RELEASE:
        break;
    case REQUEST_FORK:
        fork_job(init, slot, gate);
        break;
    case REQUEST_SIGNAL:
        pass_signal(init, slot, (int)request.value);
        break;
    case REQUEST_CANCEL:
        slot->cancelled = true;
        pass_signal(init, slot, (int)request.value);
        pass_signal(init, slot, SIGCONT);
        break;
    case REQUEST_NAMESPACE:
        send_namespace(init);
        break;
    case REQUEST_SUSPEND:
        set_suspended(init, slot, true);
        break;
    case REQUEST_RESUME:
        resume(init, slot, request.value);
        break;
    case REQUEST_END:
        slot->end_at = MIN(slot->end_at, request.value);
        break;
    case REQUEST_TERMINATE:
        init->is_terminating = true;
        if (init->launch->runtime)
            shutdown(init->launch->runtime->fd, SHUT_WR);
        else
            kill(EVERYONE, SIGTERM);
        kill(EVERYONE, SIGCONT);
        reap(init);
        break;
    }
}

static void take_turn(struct init *init)
{
    int64_t due = NEVER;
    each (slot, &init->slots)
        due = MIN(due, slot->end_at);
    struct pollfd events[] = {{init->children, POLLIN}, {init->channel, POLLIN}};
    require(poll(events, COUNT(events), clock_poll_timeout(due)) >= 0 || errno == EINTR);

    struct signalfd_siginfo child;
    if (events[0].revents && read(init->children, &child, sizeof child) > 0)
        reap(init);
    if (events[1].revents)
        serve_request(init);
    each (slot, &init->slots)
        if (slot->end_at != NEVER && slot->end_at <= clock_now())
            expire(init, slot);
}

static bool watch_children(struct init *init, struct error *error)
{
    if (getpid() != 1)
        return fail(error, "init is not PID 1, so its signals would reach the host");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    return (sigprocmask(SIG_BLOCK, &signals, NULL) == 0 &&
            (init->children = signalfd(-1, &signals, SFD_CLOEXEC)) >= 0) ||
           fail_errno(error, "watch the command");
}

static bool start_only_job(struct init *init, struct early_job early, struct error *error)
{
    *list_push(init->arena, &init->slots) =
        (struct slot){early.pid, .tag = -1, early.tty, init->launch->deadline};
    return drop_capabilities(error) &&
           (send(early.gate, "", 1, MSG_NOSIGNAL) == 1 || fail_errno(error, "start the command"));
}

/*
 * Init keeps its capabilities, to tag each job and for each job to empty its bounding set. It puts
 * one fence around all the jobs, so that each can reach the sockets that another has bound.
 */
static bool await_jobs(struct init *init, struct error *error)
{
    for (int i = 0; i < JOB_SLOTS; i++)
        *list_push(init->arena, &init->slots) = free_slot;
    if ((init->proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "open /proc");
    /* A runtime fences its commands itself. From behind a fence, init could not read its tags. */
    return forbid_new_privileges(error) &&
           (init->launch->runtime || fence_sockets(init->launch->plan, error));
}

void jobs_main(const struct launch *launch, int channel, struct early_job early,
               struct arena *arena)
{
    struct init init = {.launch = launch, .arena = arena, .channel = channel, .proc = -1};
    struct error error;
    if (!watch_children(&init, &error) ||
        !(launch->only_job ? start_only_job(&init, early, &error) : await_jobs(&init, &error)))
        exit_failed(channel, NO_SLOT, 0, &error);
    for (reap(&init);;)
        take_turn(&init);
}
