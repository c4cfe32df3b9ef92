/* Who the sandbox's processes are, inside and on the host. */
#pragma once

#include "plan/plan.h"

/* A process can map only its own ids. Root working as a workspace's owner must do it for init. */
bool ids_need_outside_help(const struct plan *plan);

bool map_ids_from_outside(const struct plan *plan, pid_t init, int channel, struct error *error);

/* In init. */
bool map_ids(const struct plan *plan, int channel, struct error *error);
