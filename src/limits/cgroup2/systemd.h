/* Asking the user's systemd for a cgroup in which the user may make others. */
#pragma once

#include "limits/cgroup2/bounds.h"

/* Has this process moved into a new delegated scope, and waits a few seconds at most for that. */
bool systemd_enter_scope(const struct bounds *bounds, struct error *error);
