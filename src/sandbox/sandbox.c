#include "sandbox/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/channel.h"
#include "sandbox/head_start.h"
#include "sandbox/ids.h"
#include "sandbox/init/init.h"
#include "sandbox/namespaces.h"
#include "sandbox/network.h"

/* Without a pid namespace there is nothing for an init to do. */
bool sandbox_has_init(const struct plan *plan)
{
    return !plan->loosened.no_init && !(plan->loosened.shared_namespaces & CLONE_NEWPID);
}

enum {
    USUAL_NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS
};

void sandbox_begin(struct sandbox *sandbox, bool own_network, struct arena *arena)
{
    sandbox->head_start =
        head_start_begin(USUAL_NAMESPACES | (own_network ? CLONE_NEWNET : 0), arena);
}

/* Without a head start the network namespace is made inside, while init mounts. */
static pid_t clone_init(struct sandbox *sandbox, const struct launch *launch, struct birth *birth)
{
    uint64_t flags = (uint64_t)(USUAL_NAMESPACES & ~launch->plan->loosened.shared_namespaces);
    int cgroup = limits_birth_cgroup(launch->limits);
    *birth = (struct birth){cgroup >= 0, has_own_network(launch->plan)};
    pid_t pid =
        head_start_clone(sandbox->head_start, flags | (birth->in_network ? CLONE_NEWNET : 0),
                         cgroup, &sandbox->pidfd);
    if (pid >= 0)
        return pid;

    for (int attempts = 0;;) {
        *birth = (struct birth){.in_cgroup = cgroup >= 0};
        pid = sys_clone(flags, cgroup, &sandbox->pidfd);
        if (pid < 0 && cgroup >= 0 && (errno == ENOSYS || errno == EPERM))
            cgroup = -1;
        else if (pid >= 0 || !wait_for_namespaces(&attempts))
            return pid;
    }
}

bool sandbox_start(struct sandbox *sandbox, const struct launch *launch, struct arena *arena,
                   struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a channel to the sandbox");
    scoped_fd outer = ends[0];
    scoped_fd inner = ends[1];

    struct birth birth;
    pid_t pid = clone_init(sandbox, launch, &birth);
    if (pid < 0)
        return fail_namespaces(error, "create the namespaces");
    if (pid == 0) {
        fd_close(&outer);
        each (fd, &launch->withheld)
            close(*fd);
        init_main(launch, inner, birth, arena);
    }

    sandbox->pid = pid;
    sandbox->channel = fd_take(&outer);
    if (ids_need_outside_help(launch->plan) &&
        !map_ids_from_outside(launch->plan, pid, sandbox->channel, error)) {
        sandbox_close(sandbox);
        return false;
    }
    return true;
}

/* A request that cannot be delivered ends the sandbox, rather than leave it waiting. */
void sandbox_ask(const struct sandbox *sandbox, struct request request, int fd)
{
    if (sandbox->channel >= 0 && !send_request(sandbox->channel, request, fd) && errno != EPIPE &&
        errno != ECONNRESET)
        sandbox_kill(sandbox);
}

/* Init is our child and not yet reaped, so its pid cannot have passed to another process. */
void sandbox_kill(const struct sandbox *sandbox)
{
    if (sandbox->pid > 0)
        kill(sandbox->pid, SIGKILL);
}

/* The kernel lets a PID 1 be reaped only when its whole namespace is empty. */
int sandbox_wait(struct sandbox *sandbox, struct rusage *usage)
{
    int status = SIGKILL;
    if (sandbox->pid > 0)
        TEMP_FAILURE_RETRY(wait4(sandbox->pid, &status, 0, usage));
    sandbox->pid = 0;
    return status;
}

void sandbox_close(struct sandbox *sandbox)
{
    head_start_cancel(sandbox->head_start);
    sandbox_kill(sandbox);
    sandbox_wait(sandbox, NULL);
    close_handles(sandbox);
    fd_close(&sandbox->channel);
    fd_close(&sandbox->pidfd);
}
