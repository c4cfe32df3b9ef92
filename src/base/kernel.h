/* System calls that glibc does not wrap, or wraps only in its newer versions. */
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* Always close-on-exec. */
int sys_openat2(int dir, const char *path, int flags, mode_t mode, uint64_t resolve);

/*
 * fork with namespace flags. If `cgroup` is open the child is born in it, which needs clone3;
 * Docker's filter refuses that call, so it is used for nothing else. `pidfd` may be NULL.
 */
pid_t sys_clone(uint64_t flags, int cgroup, int *pidfd);

int sys_pidfd_send_signal(int pidfd, int signal);

bool kernel_is_at_least(unsigned major, unsigned minor);
