/* show_changes. A diff can take a while, so `hutch draft diff` makes it in a process of its own. */
#pragma once

#include "base/helper.h"
#include "supervise/job.h"

/* It runs outside the sandbox, but it has a job's streams and result. */
struct changes {
    struct helper helper;
    struct pollfd event;
};

/* Runs the job's `argv`, whose first word stands for this program. It may finish at once. */
void changes_start(struct changes *changes, const struct plan *plan, struct job *job);

void changes_watch(struct changes *changes, struct job *job, struct loop *loop);
void changes_serve(struct changes *changes, struct job *job);

/* Finishes the job as cancelled by `signal`, whether or not it has started. */
void changes_cancel(struct changes *changes, struct job *job, int signal);
