/*
 * Root is exempt from RLIMIT_NPROC. Where each pid namespace has a pid_max of its own, it can be
 * held by leaving it no more numbers than it may have processes.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * In the supervisor. Gives a descriptor on its own pid_max, or -1 if this host cannot confine a pid
 * namespace to `tasks`, init included.
 */
int pid_range_open(uint64_t tasks);

/* In init, before it forks. `outer` is what pid_range_open gave. */
bool pid_range_narrow(int outer, uint64_t tasks, struct error *error);
