#include "base/kernel.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/utsname.h>

int sys_openat2(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = {
        .flags = (uint64_t)(flags | O_CLOEXEC), .mode = mode, .resolve = resolve};
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

pid_t sys_clone(uint64_t flags, int cgroup, int *pidfd)
{
    if (pidfd)
        flags |= CLONE_PIDFD;
    if (cgroup < 0)
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, pidfd, NULL, NULL);

    struct clone_args arguments = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling gets the caller's */
        .cgroup = (uint64_t)cgroup,
    };
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

int sys_pidfd_send_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

bool kernel_is_at_least(unsigned major, unsigned minor)
{
    struct utsname system;
    if (uname(&system) < 0)
        return false;
    char *rest;
    unsigned long running = strtoul(system.release, &rest, 10);
    return running != major ? running > major : *rest && strtoul(rest + 1, NULL, 10) >= minor;
}
