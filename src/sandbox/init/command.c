#include "sandbox/init/command.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "base/text.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/init/file_tool.h"
#include "sandbox/init/leader.h"
#include "sandbox/init/pty.h"

static const struct loosened *loosened(const struct job_process *job)
{
    return &job->launch->plan->loosened;
}

static bool close_inherited(struct job_process *job, struct error *error)
{
    const int *own = job->setup.fds;
    const int kept[] = {job->channel, job->gate, job->tty, runtime_fd(job->launch),
                        own[0],       own[1],    own[2],   own[3]};
    return loosened(job)->keep_descriptors || fd_close_others(3, kept, COUNT(kept)) ||
           fail_errno(error, "close the caller's descriptors");
}

static bool make_own_network(struct job_process *job, struct error *error)
{
    return job->network == NETWORK_DONE ||
           (make_network(job->launch->plan, job->network, error) &&
            (write_all(job->gate, "", 1) || fail_errno(error, "reach init")));
}

/* Where there are other jobs, a session of its own keeps `kill 0` within this one. */
static bool start_session(struct job_process *job, struct error *error)
{
    return job->launch->only_job || setsid() >= 0 || fail_errno(error, "start a session");
}

/* By system call, since glibc refuses to touch the two signals that it keeps for threads. */
static bool reset_signals(struct job_process *job, struct error *error)
{
    static const uint64_t default_action[4], empty_set;
    if (loosened(job)->keep_signals)
        return true;
    for (int signal = 1; signal < NSIG; signal++)
        if (signal != SIGKILL && signal != SIGSTOP &&
            syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof empty_set) < 0)
            return fail_errno(error, "reset signal %d", signal);
    return syscall(SYS_rt_sigprocmask, SIG_SETMASK, &empty_set, NULL, sizeof empty_set) == 0 ||
           fail_errno(error, "unblock signals");
}

/* The caller's own hard limit stands, if it is lower. */
static bool lower_limit(int resource, uint64_t value, const char *name, struct error *error)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return fail_errno(error, "read the limit on %s", name);
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
    return setrlimit(resource, &limit) == 0 || fail_errno(error, "limit %s", name);
}

static bool take_limits(struct job_process *job, struct error *error)
{
    const struct plan *plan = job->launch->plan;
    uint64_t file_size = plan->limits.file_size;
    return (plan->loosened.keep_core_dumps ||
            lower_limit(RLIMIT_CORE, plan->core_limit, "core dumps", error)) &&
           (!file_size || lower_limit(RLIMIT_FSIZE, file_size, "file size", error)) &&
           limits_confine(job->launch->limits, error);
}

static bool lose_privileges(struct job_process *job, struct error *error)
{
    uint64_t kept = loosened(job)->kept_capabilities;
    return kept ? keep_capabilities(kept, loosened(job)->ambient_capabilities, error)
                : drop_privileges(error);
}

static bool load_filters(const struct job_process *job, struct error *error)
{
    const struct launch *launch = job->launch;
    int listener = -1; /* left for exec to close, since the filter may refuse `close` */
    if (!launch->plan->loosened.no_filter && !load_filter(&launch->filter, &listener, error))
        return false;
    if (launch->needs_listener && listener < 0)
        return fail(error,
                    "--why cannot work here: a seccomp filter around hutch has the one listener");
    if (listener >= 0 && !send_descriptor(job->channel, REPORT_LISTENER, job->slot, listener))
        return fail_errno(error, "reach the supervisor");

    /* By prctl, as bubblewrap loads them, since an earlier one may allow that call alone. */
    each (filter, &launch->plan->extra_filters)
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) < 0)
            return fail_as(error, ERROR_FILTER, "load the seccomp filter");
    return true;
}

static bool has_custom_filters(const struct job_process *job)
{
    return job->launch->filter_is_custom || job->launch->plan->extra_filters.count;
}

static bool load_usual_filter(struct job_process *job, struct error *error)
{
    return has_custom_filters(job) || load_filters(job, error);
}

static bool load_custom_filters(struct job_process *job, struct error *error)
{
    return !has_custom_filters(job) || load_filters(job, error);
}

static bool wait_at_gate(struct job_process *job, struct error *error)
{
    char byte;
    struct message message = {job->arena};
    if (!job->launch->only_job)
        return (message_receive(job->gate, &message) && job_setup_unpack(&message, &job->setup)) ||
               fail_errno(error, "receive the command");
    return job->gate < 0 || TEMP_FAILURE_RETRY(read(job->gate, &byte, 1)) == 1 ||
           fail_errno(error, "hear from init");
}

/* Not before the gate: while the new root is stacked on the old, the kernel refuses them anyway. */
static bool check_user_namespaces(struct job_process *job, struct error *error)
{
    return !job->launch->plan->checks_user_namespaces || unshare(CLONE_NEWUSER) < 0 ||
           fail_as(error, ERROR_USER_NAMESPACES, "keep the command from making user namespaces");
}

/* The init of a lasting sandbox has fenced itself, so that all its jobs are behind one fence. */
static bool fence_only_job(struct job_process *job, struct error *error)
{
    return !job->launch->only_job || fence_sockets(job->launch->plan, error);
}

/* Init has opened that of an only job already. */
static bool open_terminal(struct job_process *job, struct error *error)
{
    if (job->setup.terminal.wanted && job->tty < 0 &&
        (!pty_open(&job->setup.terminal, job->channel, job->slot, &job->tty, error) ||
         !lead_session(job, error)))
        return false;
    for (int fd = 0; fd < JOB_FDS; fd++)
        if (job->setup.fds[fd] == FD_TERMINAL)
            job->setup.fds[fd] = job->tty;
    return true;
}

/* The file tool is hutch's own code, and finds the same files out here. */
static bool leave_to_runtime(struct job_process *job, struct error *error)
{
    return !job->launch->runtime || same(job->setup.program, FILE_TOOL) ||
           job->launch->runtime->run(job, error);
}

/*
 * The others are closed now rather than at exec. Until then, /proc/self/fd would offer them as a
 * directory to start in, or to find the program in.
 */
bool take_descriptors(const struct plan *plan, const int fds[JOB_FDS], int *channel, int gate,
                      struct error *error)
{
    int count = fds[SCRIPT_FD] == FD_NONE ? SCRIPT_FD : JOB_FDS;
    if (*channel < count) {
        int moved = fcntl(*channel, F_DUPFD_CLOEXEC, count);
        if (moved < 0)
            return fail_errno(error, "keep the channel to the supervisor");
        *channel = moved;
    }
    /* Opened inside, because a descriptor of the host's own would let root chmod it. */
    bool needs_null = fds[0] == FD_NONE || fds[1] == FD_NONE || fds[2] == FD_NONE;
    int null = needs_null ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    for (int fd = 0; fd < count; fd++)
        if ((fds[fd] != fd && dup2(fds[fd] == FD_NONE ? null : fds[fd], fd) < 0) ||
            (fd == SCRIPT_FD && fcntl(fd, F_SETFD, 0) < 0))
            return fail_errno(error, "connect descriptor %d", fd);
    return plan->loosened.keep_descriptors || fd_close_others(count, (int[]){*channel, gate}, 2) ||
           fail_errno(error, "close the caller's descriptors");
}

static bool connect_streams(struct job_process *job, struct error *error)
{
    return take_descriptors(job->launch->plan, job->setup.fds, &job->channel,
                            job->launch->only_job ? -1 : job->gate, error);
}

static bool enter_directory(struct job_process *job, struct error *error)
{
    if (chdir(job->setup.cwd) == 0)
        return true;
    each (other, &job->launch->plan->other_cwds) {
        if (chdir(*other) < 0)
            continue;
        for (char **variable = job->envp; *variable; variable++)
            if (starts_with(*variable, "PWD="))
                *variable = arena_printf(job->arena, "PWD=%s", *other);
        return true;
    }
    return fail_as(error, ERROR_DIRECTORY, "start in %s", job->setup.cwd);
}

static bool inherit_from_caller(struct job_process *job, struct error *error)
{
    const struct inherited *inherited = &job->setup.inherited;
    struct rlimit limit;
    if (!inherited->open_files)
        return true;
    umask(inherited->mask);
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_errno(error, "read the limit on open files");
    limit.rlim_cur = MIN(inherited->open_files, limit.rlim_max);
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 || fail_errno(error, "limit open files");
}

static bool limit_open_files(const struct plan *plan, struct error *error)
{
    uint64_t most = plan->limits.open_files;
    return !most || lower_limit(RLIMIT_NOFILE, most, "open files", error);
}

static bool filter_may_refuse_limits(const struct plan *plan)
{
    if (plan->spec)
        each (rule, &plan->spec->syscalls)
            if (!rule->allow && same(rule->name, "prlimit64"))
                return true;
    return plan->extra_filters.count;
}

static bool limit_files_before_filter(struct job_process *job, struct error *error)
{
    const struct plan *plan = job->launch->plan;
    return !filter_may_refuse_limits(plan) || limit_open_files(plan, error);
}

/*
 * Last, because the other steps need descriptors. And the kernel would not send the filter's
 * listener while more than this many were on their way between any of the user's processes.
 */
static bool limit_files_after_filter(struct job_process *job, struct error *error)
{
    const struct plan *plan = job->launch->plan;
    return filter_may_refuse_limits(plan) || limit_open_files(plan, error);
}

static bool exec_command(struct job_process *job, struct error *error)
{
    environ = job->envp; /* execvp searches the PATH of its own process */
    if (same(job->setup.program, FILE_TOOL) && fd_close_others(SCRIPT_FD, NULL, 0))
        _exit(file_tool_main(&job->setup.argv, job->arena));
    *list_push(job->arena, &job->setup.argv) = NULL;
    each (variable, &job->setup.env)
        if (putenv((char *)*variable) != 0)
            return fail_errno(error, "set the job's variables");
    execvp(job->setup.program, (char *const *)job->setup.argv.items);
    return fail_as(error, ERROR_EXEC, "run %s", job->setup.program);
}

/* The steps above the gate need no file, so they run while init mounts, or ahead of the job. */
static bool (*const steps[])(struct job_process *, struct error *) = {
    /* clang-format off */
    close_inherited,
    make_own_network,
    start_session,
    reset_signals,
    take_limits,
    lose_privileges,
    load_usual_filter,
    wait_at_gate,
    check_user_namespaces,
    fence_only_job,
    open_terminal,
    leave_to_runtime,
    connect_streams,
    enter_directory,
    inherit_from_caller,
    limit_files_before_filter,
    load_custom_filters,
    limit_files_after_filter,
    exec_command,
    /* clang-format on */
};

void command_main(struct job_process process)
{
    const struct launch *launch = process.launch;
    process.setup = launch->only_job ? *launch->only_job : (struct job_setup){0};
    process.envp = plan_envp(launch->plan, process.arena);

    struct error error;
    for (size_t i = 0; i < COUNT(steps) && steps[i](&process, &error); i++)
        continue;
    exit_failed(process.channel, process.slot, 0, &error);
}
