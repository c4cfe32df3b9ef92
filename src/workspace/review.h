/*
 * What is done about the workspace around a job. No mount can guard a path that does not exist, and
 * hutch creates nothing in the workspace. So whatever has appeared where the host would run it is
 * set aside afterwards: it gets another name, and the result gets a note.
 */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

/* Owns nothing. The zero value reviews nothing. */
struct review {
    const struct plan *plan;
};

/* Before a plan's first job: stores which files it hides, and what its search has learnt. */
struct review review_begin(const struct plan *plan);

/* After each job. It adds a note for everything that it does or finds. */
void review_job(struct review *review, struct result *result);
