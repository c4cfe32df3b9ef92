#include "sandbox/init/command.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/text.h"
#include "sandbox/channel.h"
#include "sandbox/confine.h"
#include "sandbox/network.h"

/* By system call, since glibc refuses to touch the two signals that it keeps for threads. */
static bool reset_signals(struct error *error)
{
    static const uint64_t default_action[4], empty_set;
    for (int signal = 1; signal < NSIG; signal++)
        if (signal != SIGKILL && signal != SIGSTOP &&
            syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof empty_set) < 0)
            return fail_errno(error, "reset signal %d", signal);
    if (syscall(SYS_rt_sigprocmask, SIG_SETMASK, &empty_set, NULL, sizeof empty_set) < 0)
        return fail_errno(error, "unblock signals");
    return true;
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

static bool lower_limits(const struct plan *plan, struct error *error)
{
    const struct limit_values *limits = &plan->limits;
    return (plan->loosened.keep_core_dumps ||
            lower_limit(RLIMIT_CORE, plan->core_limit, "core dumps", error)) &&
           (!limits->open_files ||
            lower_limit(RLIMIT_NOFILE, limits->open_files, "open files", error)) &&
           (!limits->file_size || lower_limit(RLIMIT_FSIZE, limits->file_size, "file size", error));
}

bool command_confine(const struct launch *launch, struct error *error)
{
    const struct loosened *loosened = &launch->plan->loosened;
    return (loosened->keep_signals || reset_signals(error)) && lower_limits(launch->plan, error) &&
           limits_confine(launch->limits, error) &&
           (loosened->kept_capabilities ? keep_capabilities(loosened->kept_capabilities, error)
                                        : drop_privileges(error));
}

/*
 * The others are closed now rather than at exec. Until then, /proc/self/fd would offer them as a
 * directory to start in, or to find the program in.
 */
bool command_take_stdio(const struct plan *plan, const int stdio[3], int channel,
                        struct error *error)
{
    for (int fd = 0; fd < 3; fd++) {
        /* Opened inside, because a descriptor of the host's own would let root chmod it. */
        scoped_fd null = stdio[fd] == STDIO_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
        if (stdio[fd] != STDIO_INHERIT && dup2(stdio[fd] == STDIO_NULL ? null : stdio[fd], fd) < 0)
            return fail_errno(error, "connect descriptor %d", fd);
    }
    return plan->loosened.keep_descriptors || fd_close_others(3, &channel, 1) ||
           fail_errno(error, "close the caller's descriptors");
}

bool command_load_filters(const struct launch *launch, int channel, struct error *error)
{
    struct sandbox handles = sandbox_empty();
    if (!launch->plan->loosened.no_filter &&
        !load_filter(&launch->filter, &handles.referrals, error))
        return false;
    if (launch->needs_referrals && handles.referrals < 0)
        return fail(error,
                    "--why cannot work here: a seccomp filter around hutch has the one listener");
    /* The descriptor is left to close at exec: the filter may refuse `close`. */
    if (!send_report(channel, REPORT_FILTERED, 0, NULL, &handles))
        return fail_errno(error, "reach the supervisor");

    each (filter, &launch->plan->extra_filters)
        if (!load_filter(filter, NULL, error))
            return false;
    return true;
}

void command_exec(const char *program, char *const *argv, char **envp, struct error *error)
{
    environ = envp; /* execvp searches the PATH of its own process */
    execvp(program, argv);
    fail_errno(error, "run %s", program);
}

/* Everything that needs no file, and so need not wait for the mounts. */
static bool prepare(const struct launch *launch, int channel, int gate, bool makes_network,
                    struct error *error)
{
    const int kept[] = {channel, gate, launch->stdio[0], launch->stdio[1], launch->stdio[2]};
    if (!launch->plan->loosened.keep_descriptors && !fd_close_others(3, kept, COUNT(kept)))
        return fail_errno(error, "close the caller's descriptors");
    if (makes_network && !make_network(launch->plan, error))
        return false;
    if (makes_network && !write_all(gate, "", 1))
        return fail_errno(error, "reach init");
    return true;
}

static bool wait_at_gate(int gate, struct error *error)
{
    char byte;
    return gate < 0 || TEMP_FAILURE_RETRY(read(gate, &byte, 1)) == 1 ||
           fail_errno(error, "hear from init");
}

static bool enter_directory(const struct plan *plan, char **envp, struct arena *arena,
                            struct error *error)
{
    if (chdir(plan->cwd) == 0)
        return true;
    each (other, &plan->other_cwds) {
        if (chdir(*other) < 0)
            continue;
        for (; *envp; envp++)
            if (starts_with(*envp, "PWD="))
                *envp = arena_printf(arena, "PWD=%s", *other);
        return true;
    }
    return fail_errno(error, "start in %s", plan->cwd);
}

void command_main(const struct launch *launch, int channel, int gate, bool makes_network,
                  struct arena *arena)
{
    const struct plan *plan = launch->plan;
    char **envp = plan_envp(plan, arena);
    char **argv = arena_alloc(arena, (plan->argv.count + 1) * sizeof *argv);
    memcpy(argv, plan->argv.items, plan->argv.count * sizeof *argv);
    bool filter_last = launch->filter_is_custom || plan->extra_filters.count;

    struct error error;
    if (!prepare(launch, channel, gate, makes_network, &error) ||
        !command_confine(launch, &error) ||
        (!filter_last && !command_load_filters(launch, channel, &error)) ||
        !wait_at_gate(gate, &error) || !fence_sockets(plan, &error) ||
        !command_take_stdio(plan, launch->stdio, channel, &error) ||
        !enter_directory(plan, envp, arena, &error) ||
        (filter_last && !command_load_filters(launch, channel, &error)))
        exit_failed(channel, REPORT_FAILED, 0, &error);

    command_exec(plan->program ? plan->program : argv[0], argv, envp, &error);
    exit_failed(channel, REPORT_NOT_STARTED, 0, &error);
}
