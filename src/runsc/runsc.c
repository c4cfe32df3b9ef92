/* What the supervisor makes ready: the limits, the filters and the control socket. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"
#include "runsc/host.h"
#include "sandbox/confine.h"

/*
 * On the host a guest's process is a few threads, and up to one more for each cpu. So this limit is
 * met only by a command that has got round gVisor's.
 */
struct limit_values runsc_host_limits(const struct plan *plan)
{
    enum { OF_GVISOR = 512, FOR_EACH_PROCESS = 4, MOST_PIDS = 4000000 };
    struct limit_values limits = plan->limits;
    if (uses_runsc(plan) && limits.pids) {
        uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
        limits.pids =
            MIN(OF_GVISOR + 8 * cpus + limits.pids * (FOR_EACH_PROCESS + cpus), MOST_PIDS);
    }
    return limits;
}

/* runsc needs the one listener that the kernel allows, and gVisor's own kernel has none. */
static bool select_unheard(struct arena *arena, const struct filter_request *request,
                           struct sock_fprog *filter, struct error *error)
{
    if (!filter_select(arena, request, filter, error))
        return false;
    *filter = without_referrals(filter, arena);
    return true;
}

static bool send_policy(int control, const struct plan *plan, const struct sock_fprog *filter,
                        struct arena *arena)
{
    struct message policy = message_new(arena, "policy");
    message_add_number(&policy, "uid", plan->identity.uid);
    message_add_number(&policy, "gid", plan->identity.gid);
    message_add_number(&policy, "pids", plan->limits.pids);
    message_add_number(&policy, "open-files", plan->limits.open_files);
    message_add_number(&policy, "file-size", plan->limits.file_size);
    message_add_number(&policy, "own-stack", has_own_stack(plan));
    policy.bytes = (const char *)filter->filter;
    policy.size = filter->len * sizeof *filter->filter;
    return message_send(control, &policy);
}

bool runsc_equip(struct launch *launch, struct filter_request *request, struct arena *arena,
                 struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "make a channel to gVisor");
    struct runsc *runsc = arena_alloc(arena, sizeof *runsc);
    *runsc = (struct runsc){{ends[0], runsc_boot, runsc_stand_in}, ends[1]};
    launch->runtime = &runsc->runtime;

    /* Cpus, core dumps and setuid files are the host kernel's, so the filters there guard them. */
    struct filter_request of_host = {.fixed_affinity = request->fixed_affinity,
                                     .fixed_core_limit = request->fixed_core_limit,
                                     .acts_as_root = request->acts_as_root};
    struct filter_request of_command = *request, of_runsc = of_host;
    of_command.fixed_affinity = of_command.fixed_core_limit = of_command.report_renames = false;
    of_runsc.nesting = of_runsc.may_listen = true;
    *request = of_host;

    struct sock_fprog filter;
    return select_unheard(arena, &of_runsc, &runsc->filter, error) &&
           select_unheard(arena, &of_command, &filter, error) &&
           (send_policy(ends[0], launch->plan, &filter, arena) ||
            fail_errno(error, "write to gVisor"));
}

void runsc_let_go(struct launch *launch)
{
    struct runsc *runsc = (struct runsc *)launch->runtime;
    if (!runsc)
        return;
    fd_close(&runsc->runtime.fd);
    fd_close(&runsc->guests_end);
}
