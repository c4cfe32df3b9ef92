/* Which walls a command hit. The kernel is asked, and never the text that the command printed. */
#pragma once

#include "sandbox/sandbox.h"

/* Counts that only grow. A lasting sandbox compares before and after. */
struct evidence {
    uint64_t unrouted;                        /* connections and packets that had no route */
    uint64_t forks_refused, processes_killed; /* from limits_usage */
};

/* Reads the network's counters. Init must be alive. */
struct evidence evidence_read(const struct plan *plan, const struct sandbox *sandbox);

/* When the result has its status: adds the walls. */
void evidence_report(const struct plan *plan, struct evidence before, struct evidence now,
                     struct result *result);
