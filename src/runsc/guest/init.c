/* PID 1 under gVisor: it forks a process for each stand-in, and tells that what became of it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/klog.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/text.h"
#include "runsc/guest/guest.h"
#include "runsc/runsc.h"

/* Init has a real id of its own, so that no command can signal or trace it, or write in /dev. */
enum { COMMANDS_ID = 0, OWN_ID = 1 };

struct job {
    int line;  /* -1 if there is no job here */
    pid_t pid; /* 0 once it is reaped */
    uint64_t tag;
    bool is_cancelled, wants_keys;
    struct news end;
    int tty; /* or -1 */
};

struct guest {
    struct message policy;
    int control, children; /* `control` is -1 once the sandbox is to terminate */
    struct job jobs[JOB_SLOTS];
    struct flow *flows;
};

static void require(bool condition)
{
    if (!condition)
        _exit(EXIT_SETUP_FAILED);
}

/* gVisor counts a process under the real id that its parent has at the fork. */
static pid_t fork_command(void)
{
    require(setresuid(COMMANDS_ID, (uid_t)-1, (uid_t)-1) == 0);
    pid_t pid = sys_clone(CLONE_NEWUSER | CLONE_NEWUTS, -1, NULL);
    require(pid == 0 || setresuid(OWN_ID, (uid_t)-1, (uid_t)-1) == 0);
    return pid;
}

/* The process waits until its tag has been read, since one that has exited shows none. */
static bool fork_job(const struct guest *guest, struct job *job, const struct message *message)
{
    int ends[2];
    char byte;
    if (pipe(ends) < 0)
        return false;
    scoped_fd reader = ends[0], writer = ends[1];
    if ((job->pid = fork_command()) == 0) {
        fd_close(&writer);
        require(read(reader, &byte, 1) == 0);
        guest_command(&guest->policy, message, job->tty);
    }
    require(job->pid < 0 || (job->tag = tag_of(job->pid)));
    return job->pid > 0;
}

static void close_job(const struct guest *guest, struct job *job)
{
    fd_close(&job->line);
    fd_close(&job->tty);
    streams_close(guest->flows, job);
    job->pid = 0;
}

static void start_job(struct guest *guest, struct message *message)
{
    struct job *job = guest->jobs;
    while (job->line >= 0)
        require(++job < guest->jobs + JOB_SLOTS);
    require(message->fd_count >= WIRE_STREAMS);

    *job = (struct job){fd_take(&message->fds[WIRE_LINE]), .tty = -1};
    bool has_streams = streams_open(&guest->flows, job, message, &job->tty);
    if (!has_streams || !fork_job(guest, job, message)) {
        struct refusal refusal = {has_streams ? REFUSED_FORK : REFUSED_SETUP, errno};
        write_all(message->fds[WIRE_GATE], &refusal, sizeof refusal);
        close_job(guest, job);
    }
}

static void hear_from_host(struct guest *guest)
{
    scoped_arena scratch = {0};
    struct message message = {&scratch};
    if (message_receive(guest->control, &message)) {
        start_job(guest, &message);
        message_close_fds(&message);
    } else {
        guest->control = -1;
        kill(-1, SIGTERM);
        kill(-1, SIGCONT);
    }
}

/* gVisor's terminal tells nobody of a new size, and does not say who is in its foreground. */
static void obey(struct job *job, const struct order *order)
{
    int signal = order->signal;
    job->is_cancelled |=
        signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
    if (signal == SIGWINCH && job->tty >= 0) {
        ioctl(job->tty, TIOCSWINSZ, &order->window);
        signal_tagged(job->tag, signal);
    } else if (job->pid && kill(-job->pid, signal) < 0) {
        kill(job->pid, signal);
    }
}

static void hear_from_stand_in(const struct guest *guest, struct job *job)
{
    struct order order;
    ssize_t got = recv(job->line, &order, sizeof order, MSG_DONTWAIT);
    if (got == sizeof order) {
        obey(job, &order);
    } else if (got >= 0 || errno != EAGAIN) {
        kill_tagged(job->tag);
        close_job(guest, job);
    }
}

static void command_changed(struct job *job, int status, const struct rusage *usage)
{
    if (WIFSTOPPED(status)) {
        send(job->line, &(struct news){status}, sizeof(struct news), MSG_DONTWAIT);
        return;
    }
    job->pid = 0;
    job->end =
        (struct news){status, .processes = status ? signal_tagged(0, 0) : 0,
                      (uint64_t)(cpu_seconds_of(usage) * 1e6), (uint64_t)usage->ru_maxrss * 1024};
    if (job->is_cancelled)
        kill_tagged(job->tag);
}

/* False if there is no process left. */
static bool reap(struct guest *guest)
{
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0)
        for (struct job *job = guest->jobs; job < guest->jobs + JOB_SLOTS; job++)
            if (job->pid == pid)
                command_changed(job, status, &usage);
    return pid == 0;
}

/* gVisor stops no process that uses its terminal from the background, so the modes have to tell. */
static void watch_modes(struct job *job)
{
    struct termios modes;
    if (!job->wants_keys && tcgetattr(job->tty, &modes) == 0 && ~modes.c_lflag & (ICANON | ECHO)) {
        job->wants_keys = true;
        send(job->line, &(struct news){.wants_keys = true}, sizeof(struct news), MSG_DONTWAIT);
    }
}

static void serve_job(const struct guest *guest, struct job *job, short event)
{
    if (job->pid && job->tty >= 0)
        watch_modes(job);
    if (event)
        hear_from_stand_in(guest, job);
    if (job->line >= 0 && !job->pid && streams_drain(guest->flows, job)) {
        send(job->line, &job->end, sizeof job->end, 0);
        close_job(guest, job);
    }
}

/* A job whose stand-in was killed goes before a new one starts. False when all is over. */
static bool take_turn(struct guest *guest)
{
    enum { CHILDREN, CONTROL, LINES, FLOWS = LINES + JOB_SLOTS };
    scoped_arena scratch = {0};
    LIST(struct pollfd) events = {0};
    *list_push(&scratch, &events) = (struct pollfd){guest->children, POLLIN};
    *list_push(&scratch, &events) = (struct pollfd){guest->control, POLLIN};
    for (size_t i = 0; i < JOB_SLOTS; i++)
        *list_push(&scratch, &events) = (struct pollfd){guest->jobs[i].line, POLLIN};
    flows_tidy(&guest->flows);
    for (const struct flow *flow = guest->flows; flow; flow = flow->next)
        *list_push(&scratch, &events) = flow_event(flow);
    require(poll(events.items, events.count, -1) >= 0 || errno == EINTR);

    const struct pollfd *event = &events.items[FLOWS];
    for (struct flow *flow = guest->flows; flow; flow = flow->next)
        if (event++->revents)
            flow_move(flow);
    struct signalfd_siginfo child;
    if (events.items[CHILDREN].revents && read(guest->children, &child, sizeof child) > 0)
        reap(guest);
    bool has_jobs = false;
    for (size_t i = 0; i < JOB_SLOTS; i++) {
        serve_job(guest, &guest->jobs[i], events.items[LINES + i].revents);
        has_jobs |= guest->jobs[i].line >= 0;
    }
    if (events.items[CONTROL].revents)
        hear_from_host(guest);
    return guest->control >= 0 || has_jobs || reap(guest);
}

/* Whatever goes by the name of runsc, no command runs unless this kernel is gVisor's. */
static bool is_under_gvisor(void)
{
    enum { READ_ALL = 3 };
    char log[1024] = "";
    return getpid() == 1 && klogctl(READ_ALL, log, sizeof log - 1) > 0 &&
           strstr(log, "Starting gVisor");
}

/* Init itself was counted under the commands' id. */
static bool limit_processes(uint64_t pids)
{
    return !pids || setrlimit(RLIMIT_NPROC, &(struct rlimit){pids + 1, pids + 1}) == 0;
}

/* What arrives later must not land on the numbers that a command's streams get. */
static bool fill_first_descriptors(void)
{
    int null = open("/dev/null", O_RDWR);
    return null == SCRIPT_FD && dup2(null, 1) == 1 && dup2(null, 2) == 2;
}

/* As in sandbox/network.c, for getaddrinfo. gVisor takes an address by netlink alone. */
static void add_second_address(void)
{
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg interface;
        struct rtattr attribute;
        in_addr_t address;
    } request = {{sizeof request, RTM_NEWADDR, NLM_F_REQUEST | NLM_F_CREATE},
                 {AF_INET, 32, .ifa_index = if_nametoindex("lo")},
                 {RTA_LENGTH(sizeof(in_addr_t)), IFA_LOCAL},
                 htonl(INADDR_LOOPBACK + 1)};
    scoped_fd netlink = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    send(netlink, &request, sizeof request, 0);
}

static bool begin(struct guest *guest, struct error *error)
{
    if (!is_under_gvisor())
        return fail(error, "what it started is not on gVisor's kernel");
    sigset_t all, children = {0};
    sigfillset(&all);
    sigaddset(&children, SIGCHLD);
    return (message_receive(guest->control, &guest->policy) &&
            limit_processes(message_number(&guest->policy, "pids")) &&
            setresuid(OWN_ID, COMMANDS_ID, OWN_ID) == 0 && chown("/dev", OWN_ID, OWN_ID) == 0 &&
            sigprocmask(SIG_BLOCK, &all, NULL) == 0 && fill_first_descriptors() &&
            (guest->children = signalfd(-1, &children, 0)) >= 0 &&
            write_all(guest->control, "", 1)) ||
           fail_errno(error, "set up the guest");
}

int guest_main(struct arena *arena)
{
    struct guest *guest = arena_alloc(arena, sizeof *guest);
    *guest = (struct guest){.policy = {arena}, .control = STDIN_FILENO};
    for (size_t i = 0; i < JOB_SLOTS; i++)
        guest->jobs[i].line = -1;

    struct error error;
    if (!begin(guest, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_SETUP_FAILED;
    }
    if (message_number(&guest->policy, "own-stack"))
        add_second_address();
    while (take_turn(guest))
        continue;
    return 0;
}
