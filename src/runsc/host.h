/* What the parts on the host share. */
#pragma once

#include "runsc/runsc.h"

/* The folders of RUNSC_STAGE. */
#define STAGE_ROOT RUNSC_STAGE "/root"
#define STAGE_PROC RUNSC_STAGE "/proc"
#define STAGE_STATE RUNSC_STAGE "/state"

struct runsc {
    struct runtime runtime;   /* first, so that the launch's pointer leads here */
    int guests_end;           /* of the control socket */
    struct sock_fprog filter; /* of runsc's own processes */
};

/* With nothing to reach, the guest gets gVisor's own network stack and none of the host's. */
static inline bool has_own_stack(const struct plan *plan)
{
    return !plan->host_network && !plan->network && !plan->context->is_live;
}

bool runsc_boot(const struct launch *launch, struct arena *arena, struct error *error);
bool runsc_stand_in(struct job_process *job, struct error *error);

/* Describes the sandbox that the caller is in, as an OCI bundle in the current directory. */
bool bundle_write(const struct plan *plan, struct arena *arena, struct error *error);
