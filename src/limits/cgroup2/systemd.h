/* Asking the user's systemd for a cgroup that the user may divide. */
#pragma once

#include "base/arena.h"
#include "limits/cgroup2/ceiling.h"

/* The cgroup of the user's manager, as /proc/self/cgroup would name it. */
const char *systemd_manager_cgroup(struct arena *arena);

/* Has this process moved into a new delegated scope, and waits a few seconds at most for that. */
bool systemd_enter_scope(const struct ceiling *ceiling, struct error *error);
