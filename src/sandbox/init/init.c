#include "sandbox/init/init.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/ids.h"
#include "sandbox/init/command.h"
#include "sandbox/init/jobs.h"
#include "sandbox/init/pty.h"
#include "sandbox/mounts/root.h"
#include "sandbox/mounts/tree.h"
#include "sandbox/namespaces.h"
#include "sandbox/network.h"

struct init {
    struct launch launch;
    const struct plan *plan;
    struct arena *arena;
    int channel;
    bool born_in_cgroup;
    struct root root;
    int failed_mount; /* as REPORT_FAILED counts them */
    struct sandbox handles;
    int tty;       /* the pty's inner end */
    pid_t command; /* 0 until it is forked */
    int command_pidfd, gate;
    cpu_set_t cpus; /* the command's, while it is kept off one of them; else empty */
};

static bool is_shared(const struct init *init, int namespace)
{
    return init->plan->loosened.shared_namespaces & namespace;
}

/* Without a pid namespace there is nothing for an init to do. */
static bool becomes_command(const struct init *init)
{
    return init->plan->loosened.no_init || is_shared(init, CLONE_NEWPID);
}

static bool take_identity(struct init *init, struct error *error)
{
    return map_ids(init->plan, init->channel, error);
}

/* If the supervisor died before this, report_ready fails, and the command never runs. */
static bool die_with_supervisor(struct init *init, struct error *error)
{
    return init->plan->loosened.outlive_caller || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ||
           fail_errno(error, "tie the sandbox to its supervisor");
}

static bool enter_limits(struct init *init, struct error *error)
{
    return limits_enter(init->launch.limits, init->born_in_cgroup, error) &&
           (is_shared(init, CLONE_NEWCGROUP) ||
            make_namespace(CLONE_NEWCGROUP, "create the cgroup namespace", error));
}

static bool leave_terminal(struct init *init, struct error *error)
{
    return init->plan->loosened.keep_session || setsid() >= 0 ||
           fail_errno(error, "leave the caller's terminal");
}

static bool fork_command(struct init *init, bool makes_network, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a channel to the command");
    scoped_fd far = ends[1];
    init->gate = ends[0];

    init->command = sys_clone(0, -1, &init->command_pidfd);
    if (init->command == 0) {
        fd_close(&init->gate);
        command_main(&init->launch, init->channel, far, makes_network, init->arena);
    }
    return init->command > 0 || fail_errno(error, "fork the command");
}

/*
 * A network namespace and a filter take about as long as all the mounts, so the command's process
 * sees to them meanwhile. With a pty that cannot be: a process inherits its terminal at the fork.
 */
static bool fork_command_early(struct init *init, struct error *error)
{
    if (init->launch.terminal || init->launch.serve || becomes_command(init))
        return make_network(init->plan, error);
    return fork_command(init, has_own_network(init->plan), error);
}

/* The scheduler often leaves a child queued behind its parent, and then nothing overlaps. */
static bool move_command_aside(struct init *init, struct error *error)
{
    (void)error;
    cpu_set_t all;
    int here = sched_getcpu();
    if (!init->command || limits_mechanism(init->launch.limits, LIMIT_CPUS) == BY_AFFINITY ||
        here < 0 || sched_getaffinity(0, sizeof all, &all) < 0)
        return true;
    cpu_set_t others = all;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(init->command, sizeof others, &others) == 0)
        init->cpus = all;
    return true;
}

static bool give_back_cpus(struct init *init, struct error *error)
{
    return CPU_COUNT(&init->cpus) == 0 ||
           sched_setaffinity(init->command, sizeof init->cpus, &init->cpus) == 0 ||
           fail_errno(error, "give the command its cpus");
}

static bool name_host(struct init *init, struct error *error)
{
    const char *name = init->plan->hostname;
    return !name || sethostname(name, strlen(name)) == 0 || fail_errno(error, "set the host name");
}

static bool build_root(struct init *init, struct error *error)
{
    mode_t callers_mask = umask(0);
    if (!root_create(&init->root, init->plan, &init->handles, init->arena, error))
        return false;
    if (init->launch.serve && !root_prepare_for_guards(&init->root, error))
        return false;
    each (mount, &init->plan->mounts) {
        if (!root_apply(&init->root, mount, error)) {
            init->failed_mount = (int)(mount - init->plan->mounts.items) + 1;
            return false;
        }
    }
    umask(callers_mask);
    if (init->launch.needs_proc && init->handles.proc < 0 &&
        (init->handles.proc = tree_create("proc", NULL, MOUNT_NOEXEC)) < 0)
        return fail_errno(error, "mount a proc to watch the sandbox by");
    return root_enter(&init->root, error);
}

/* Otherwise /proc/1/net would show the host's sockets. */
static bool join_network(struct init *init, struct error *error)
{
    char byte;
    if (init->command && has_own_network(init->plan) &&
        (TEMP_FAILURE_RETRY(read(init->gate, &byte, 1)) != 1 ||
         setns(init->command_pidfd, CLONE_NEWNET) < 0))
        return fail_errno(error, "join the network namespace");
    return open_listeners(init->plan, &init->handles, error);
}

static bool open_namespaces(struct init *init, struct error *error)
{
    struct sandbox *handles = &init->handles;
    if (!init->launch.serve && !init->plan->network)
        return true;
    if ((handles->user_namespace = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC)) < 0 ||
        (handles->mount_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0 ||
        (handles->net_namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "open the sandbox's namespaces");
    return true;
}

static bool open_terminal(struct init *init, struct error *error)
{
    struct launch *launch = &init->launch;
    if (!launch->terminal)
        return true;
    if (!pty_open(launch->terminal, launch->window, &init->handles.terminal, &init->tty, error))
        return false;
    for (size_t fd = 0; fd < COUNT(launch->stdio); fd++)
        if (launch->stdio[fd] == STDIO_TERMINAL)
            launch->stdio[fd] = init->tty;

    return fork_command(init, false, error) &&
           ((setpgid(init->command, 0) == 0 &&
             (launch->in_background || pty_give(init->tty, init->command))) ||
            fail_errno(error, "give the command its terminal"));
}

static bool report_ready(struct init *init, struct error *error)
{
    init->handles.root = init->root.top;
    if (!send_report(init->channel, REPORT_READY, 0, NULL, &init->handles))
        return fail_errno(error, "reach the supervisor");

    struct request request = {REQUEST_SIGNAL};
    while (init->launch.held && request.kind != REQUEST_RELEASE)
        if (!receive_request(init->channel, &request) || request.kind == REQUEST_END)
            return fail(error, "the run was given up before it began");
    return true;
}

/* The kernel lays out the arguments, the environment and the program's path one after another. */
static void wipe_arguments(void)
{
    char *start = program_invocation_name, *end = (char *)getauxval(AT_EXECFN);
    if (end > start + sizeof "hutch") {
        memset(start, 0, (size_t)(end - start));
        memcpy(start, "hutch", sizeof "hutch");
    }
}

/* Leaves nothing in init that a command could read, borrow or take over. */
static bool forget_host(struct init *init, struct error *error)
{
    if (becomes_command(init))
        return true;
    wipe_arguments();
    const int kept[] = {init->channel, init->gate, init->tty};
    if (!fd_close_others(init->launch.serve ? 3 : 0, kept, COUNT(kept)) ||
        prctl(PR_SET_DUMPABLE, init->plan->loosened.traceable_init) < 0)
        return fail_errno(error, "close init to the sandbox");
    return true;
}

/* Order matters: mounting needs the ids, and nothing runs until init has forgotten the host. */
static bool (*const steps[])(struct init *, struct error *) = {
    /* clang-format off */
    take_identity,
    die_with_supervisor,
    enter_limits,
    leave_terminal,
    fork_command_early,
    move_command_aside,
    name_host,
    build_root,
    join_network,
    give_back_cpus,
    open_namespaces,
    open_terminal,
    report_ready,
    forget_host,
    /* clang-format on */
};

void init_main(const struct launch *launch, int channel, bool born_in_cgroup, struct arena *arena)
{
    struct init init = {
        .launch = *launch,
        .plan = launch->plan,
        .arena = arena,
        .channel = channel,
        .born_in_cgroup = born_in_cgroup,
        .handles = sandbox_empty(),
        .tty = -1,
        .gate = -1,
    };
    struct error error;
    for (size_t i = 0; i < COUNT(steps); i++)
        if (!steps[i](&init, &error))
            exit_failed(channel, REPORT_FAILED, init.failed_mount, &error);

    if (launch->serve)
        launch->serve(launch, channel, arena);
    else if (becomes_command(&init))
        command_main(launch, channel, -1, false, arena);
    else
        reaper_main(launch, channel, init.command, init.gate, init.tty);
    _exit(0);
}
