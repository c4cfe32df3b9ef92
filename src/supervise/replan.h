/* The workspace changes under a lasting sandbox, so each job gets a plan of its own. */
#pragma once

#include "supervise/box.h"

/* Before a job: plans again, and renews the guards by the new plan. */
bool replan_before_job(struct box *box, struct result *result, struct error *error);

/* After a job: reviews the workspace, so that a later job does not report the same again. */
void replan_after_job(struct box *box, struct result *result);
