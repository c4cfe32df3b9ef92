/*
 * Telling one job's processes from another's. A process can leave its group, its session and its
 * parent, but without capabilities it cannot leave a namespace. So each job is born in a UTS
 * namespace of its own, the cheapest kind, which serves as its tag.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* In init: the children that it forks from now on carry a new tag. Gives that, open, or -1. */
int tag_renew(int proc);

/*
 * Sends SIGKILL to every process that carries the tag, and sets `found` if there was one. Those in
 * `spared` are known to belong to other jobs. False, with errno, if some could have been missed.
 */
bool tag_kill(int proc, int tag, const pid_t *spared, size_t spared_count, bool *found);
