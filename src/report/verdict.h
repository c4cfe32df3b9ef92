/* The verdict on a job: from the record of how it ended to its status, exit code and message. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

enum { EXIT_TIMEOUT = 124, EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALED = 128 };

/* All that is known about a job's end. Several of these can be true at once. */
struct ending {
    const struct error *error;        /* why its command never ran, or NULL */
    const struct mount *failed_mount; /* the one that `error` is about, or NULL */
    struct disk_usage disk;
    bool lost_a_process; /* to the memory limit, while the others went on */
    bool out_of_memory;
    bool outer_memory; /* what ran out was not the sandbox's own limit */
    bool fork_refused;
    int cancelled_by; /* a signal, or 0 */
    bool expired;     /* init ended it, at its deadline unless one of the above says otherwise */
    int wait_status;
};

/* For a command that ran, or that was cancelled before it could. */
void verdict(struct result *result, const struct ending *ending, const struct limit_values *limits,
             uint64_t timeout_ms);

/* For one that could not be forked, find its directory or exec. `root` is its sandbox's. */
void verdict_not_started(struct result *result, const struct plan *plan, int root,
                         const char *program, const struct error *error);
