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
#include "sandbox/mounts/covers.h"
#include "sandbox/mounts/root.h"
#include "sandbox/mounts/tree.h"
#include "sandbox/namespaces.h"
#include "sandbox/network.h"

struct init {
    const struct launch *launch;
    const struct plan *plan;
    struct arena *arena;
    int channel;
    struct birth birth;
    struct root root;
    int failed_mount; /* as REPORT_FAILED counts them */
    struct sandbox handles;
    struct early_job job; /* its pid is 0 until it is forked */
    int job_pidfd;
};

static bool is_shared(const struct init *init, int namespace)
{
    return init->plan->loosened.shared_namespaces & namespace;
}

static bool take_identity(struct init *init, struct error *error)
{
    return map_ids(init->plan, init->channel, error);
}

/* The limit is that of the new user namespace, and only CAP_SYS_RESOURCE there can raise it. */
static bool forbid_user_namespaces(struct init *init, struct error *error)
{
    return !init->plan->forbids_user_namespaces ||
           (!is_shared(init, CLONE_NEWUSER) &&
            write_setting(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0")) ||
           fail_errno(error, "forbid further user namespaces");
}

/* If the supervisor died before this, report_ready fails, and the command never runs. */
static bool die_with_supervisor(struct init *init, struct error *error)
{
    return init->plan->loosened.outlive_caller || prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ||
           fail_errno(error, "tie the sandbox to its supervisor");
}

static bool enter_limits(struct init *init, struct error *error)
{
    return limits_enter(init->launch->limits, init->birth.in_cgroup, error) &&
           (is_shared(init, CLONE_NEWCGROUP) ||
            make_namespace(CLONE_NEWCGROUP, "create the cgroup namespace", error));
}

static bool leave_terminal(struct init *init, struct error *error)
{
    return init->plan->loosened.keep_session || setsid() >= 0 ||
           fail_errno(error, "leave the caller's terminal");
}

static bool fork_command(struct init *init, enum network_work network, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a channel to the command");
    scoped_fd far = ends[1];
    init->job.gate = ends[0];

    init->job.pid = sys_clone(0, -1, &init->job_pidfd);
    if (init->job.pid == 0) {
        fd_close(&init->job.gate);
        command_main((struct job_process){init->launch, init->arena, 0, init->channel, far, network,
                                          init->job.tty});
    }
    if (init->job.pid < 0)
        return fail_errno(error, "fork the command");
    cpus_move_aside(&init->launch->cpus, init->job.pid);
    return true;
}

static enum network_work network_work(const struct init *init)
{
    return !has_own_network(init->plan) ? NETWORK_DONE
           : init->birth.in_network     ? NETWORK_RAISE
                                        : NETWORK_MAKE;
}

/*
 * A network namespace and a filter take about as long as all the mounts, so the command's process
 * sees to them meanwhile. With a pty that cannot be: a process inherits its terminal at the fork.
 */
static bool fork_command_early(struct init *init, struct error *error)
{
    const struct job_setup *job = init->launch->only_job;
    return !job || job->terminal.wanted || !sandbox_has_init(init->plan) ||
           fork_command(init, network_work(init), error);
}

static bool give_back_cpus(struct init *init, struct error *error)
{
    return cpus_restore(&init->launch->cpus, init->job.pid) ||
           fail_errno(error, "give the command its cpus");
}

static bool name_host(struct init *init, struct error *error)
{
    const char *name = init->plan->hostname;
    return !name || sethostname(name, strlen(name)) == 0 ||
           fail_as(error, ERROR_HOSTNAME, "set the host name");
}

static bool build_root(struct init *init, struct error *error)
{
    mode_t callers_mask = umask(0);
    if (!root_create(&init->root, init->launch, &init->handles, init->arena, error))
        return false;
    if (!init->launch->only_job && !root_prepare_for_guards(&init->root, error))
        return false;
    if (!init->launch->only_job)
        root_prepare_covers(&init->root);
    if (init->launch->shows_cgroup)
        root_show_cgroup(&init->root);
    each (mount, &init->plan->mounts) {
        if (!root_apply(&init->root, mount, error)) {
            init->failed_mount = (int)(mount - init->plan->mounts.items) + 1;
            return false;
        }
    }
    umask(callers_mask);
    if (init->launch->needs_proc && init->handles.proc < 0 &&
        (init->handles.proc = tree_create("proc", NULL, MOUNT_NOEXEC)) < 0)
        return fail_errno(error, "mount a proc to watch the sandbox by");
    return root_enter(&init->root, error);
}

/* Init must be in there too, or /proc/1/net would show the host's sockets. */
static bool join_network(struct init *init, struct error *error)
{
    char byte;
    enum network_work work = network_work(init);
    if (!init->job.pid && !make_network(init->plan, work, error))
        return false;
    if (init->job.pid && work != NETWORK_DONE &&
        (TEMP_FAILURE_RETRY(read(init->job.gate, &byte, 1)) != 1 ||
         (work == NETWORK_MAKE && setns(init->job_pidfd, CLONE_NEWNET) < 0)))
        return fail_errno(error, "join the network namespace");
    return open_listeners(init->plan, &init->handles, error);
}

static bool open_namespaces(struct init *init, struct error *error)
{
    struct sandbox *handles = &init->handles;
    if (init->launch->only_job && !init->plan->network)
        return true;
    if ((handles->user_namespace = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC)) < 0 ||
        (handles->mount_namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)) < 0 ||
        (handles->net_namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "open the sandbox's namespaces");
    return true;
}

/* Init leads the terminal's session. The kernel stops a job only if its parent is in that too. */
static bool open_terminal(struct init *init, struct error *error)
{
    const struct job_setup *job = init->launch->only_job;
    if (!job || !job->terminal.wanted)
        return true;
    if (!pty_open(&job->terminal, init->channel, 0, &init->job.tty, error) ||
        !fork_command(init, NETWORK_DONE, error))
        return false;
    return (setpgid(init->job.pid, 0) == 0 &&
            (job->terminal.in_background || pty_give(init->job.tty, init->job.pid))) ||
           fail_errno(error, "give the command its terminal");
}

static bool start_runtime(struct init *init, struct error *error)
{
    const struct runtime *runtime = init->launch->runtime;
    return !runtime || runtime->start(init->launch, init->arena, error);
}

static bool report_ready(struct init *init, struct error *error)
{
    init->handles.root = init->root.top;
    if (!send_ready(init->channel, &init->handles))
        return fail_errno(error, "reach the supervisor");

    struct request request = {REQUEST_SIGNAL};
    while (init->launch->held && request.kind != REQUEST_RELEASE)
        if (!receive_request(init->channel, &request, NULL))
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
    if (!sandbox_has_init(init->plan))
        return true;
    wipe_arguments();
    /* The jobs of a lasting sandbox receive descriptors, which must not land on the first three. */
    const int nothing[] = {FD_NONE, FD_NONE, FD_NONE, FD_NONE};
    if (!init->launch->only_job &&
        !take_descriptors(init->plan, nothing, &init->channel, runtime_fd(init->launch), error))
        return false;
    const int kept[] = {init->channel, init->job.gate, init->job.tty, runtime_fd(init->launch)};
    if ((init->launch->only_job && !fd_close_others(0, kept, COUNT(kept))) ||
        prctl(PR_SET_DUMPABLE, init->plan->loosened.traceable_init) < 0)
        return fail_errno(error, "close init to the sandbox");
    return true;
}

/* Order matters: mounting needs the ids, and nothing runs until init has forgotten the host. */
static bool (*const steps[])(struct init *, struct error *) = {
    /* clang-format off */
    take_identity,
    forbid_user_namespaces,
    die_with_supervisor,
    enter_limits,
    leave_terminal,
    fork_command_early,
    name_host,
    build_root,
    join_network,
    open_namespaces,
    open_terminal,
    give_back_cpus,
    start_runtime,
    report_ready,
    forget_host,
    /* clang-format on */
};

void init_main(const struct launch *launch, int channel, struct birth birth, struct arena *arena)
{
    struct init init = {
        .launch = launch,
        .plan = launch->plan,
        .arena = arena,
        .channel = channel,
        .birth = birth,
        .handles = sandbox_empty(),
        .job = {.gate = -1, .tty = -1},
    };
    struct error error;
    for (size_t i = 0; i < COUNT(steps); i++)
        if (!steps[i](&init, &error))
            exit_failed(channel, NO_SLOT, init.failed_mount, &error);

    if (!sandbox_has_init(init.plan))
        command_main((struct job_process){launch, arena, 0, channel, .gate = -1, .tty = -1});
    jobs_main(launch, init.channel, init.job, arena);
}
