/*
 * --runtime runsc: gVisor's kernel between the command and the host's.
 *
 *     init ─┬─ runsc ─── gVisor ─── the guest's init ─── each job's command
 *           └─ each job's process, which stands in for its command
 *
 * The sandbox is built as ever, and init starts one gVisor in it (boot.c). A job's process does not
 * exec. It hands its streams to the guest's init, passes signals on, and ends as the command does
 * (stand_in.c). So init and the supervisor see ordinary jobs, and take no word from the guest.
 */
#pragma once

#include "sandbox/filter/filter.h"
#include "sandbox/sandbox.h"

/* What the plan puts inside. */
#define RUNSC_FOLDER "/run/hutch/gvisor"
#define RUNSC_PROGRAM RUNSC_FOLDER "/runsc"
#define RUNSC_GUEST_INIT RUNSC_FOLDER "/hutch"
#define RUNSC_STAGE RUNSC_FOLDER "/stage" /* empty, but in runsc's own mount namespace */

#define RUNSC_CURE                                                                                 \
    "install gVisor's runsc, release 20240729 or later, as Debian 13's package runsc has it"

static inline bool uses_runsc(const struct plan *plan)
{
    return plan->spec && plan->spec->runtime == RUNTIME_RUNSC;
}

/* The limits for the host to hold. gVisor's kernel counts the command's processes itself. */
struct limit_values runsc_host_limits(const struct plan *plan);

/*
 * Fills in the launch's runtime. `request` is the filter that was asked for, which the command gets
 * from gVisor. It becomes that of the stand-ins.
 */
bool runsc_equip(struct launch *launch, struct filter_request *request, struct arena *arena,
                 struct error *error);

/* In the supervisor, as soon as init has been forked or never will be. */
void runsc_let_go(struct launch *launch);

/* `hutch guest`, which is PID 1 under gVisor. */
int guest_main(struct arena *arena);
