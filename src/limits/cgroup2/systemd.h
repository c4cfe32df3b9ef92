/* Asking the user's systemd for a cgroup in which the user may make others. */
#pragma once

#include "base/arena.h"
#include "limits/cgroup2/bounds.h"

/* The cgroup of the user's manager, as /proc/self/cgroup would name it. */
const char *systemd_manager_cgroup(struct arena *arena);

/* Has this process moved into a new delegated scope, and waits a few seconds at most for that. */
bool systemd_enter_scope(const struct bounds *bounds, struct error *error);
