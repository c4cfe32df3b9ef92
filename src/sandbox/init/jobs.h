/* What init does once the sandbox stands: it forks jobs, signals them, reaps them and ends them. */
#pragma once

#include "sandbox/sandbox.h"

/* The job that was forked while the sandbox was built, if there is one. */
struct early_job {
    pid_t pid;
    int gate, tty;
};

/* Gives up all that init will not need, and lets the early job through its gate. */
_Noreturn void jobs_main(const struct launch *launch, int channel, struct early_job early,
                         struct arena *arena);
