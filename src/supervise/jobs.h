/* The steps of a job's life, for supervisor.c, which decides when each is taken. */
#pragma once

#include "supervise/box.h"
#include "supervise/job.h"

/* Gives the job a slot and its streams, and starts its clock. */
bool job_open(struct box *box, struct job *job, struct slot *slot, struct error *error);

/* In a lasting sandbox that stands: hands the job to a process. `is_new` says no job has run. */
void job_start(struct box *box, struct job *job, bool is_new);

/* Once its process has the other ends of the streams. */
void job_connect(struct box *box, struct job *job);

/* Has init end every process of the job at that moment. */
void job_end_at(struct box *box, struct job *job, int64_t moment);

/* The command never ran. `box` is NULL if the job's process never stood in it. */
void job_fail(const struct box *box, struct job *job, const struct error *error);

/* After the job's end, or its sandbox's: gives the result its verdict and its evidence. */
void job_conclude(struct box *box, struct job *job, const struct limit_usage *usage);

/* Moves output on to the reader, and finishes the job when that is done or given up. */
void job_deliver(struct box *box, struct job *job);

/* Drops whatever output is left. */
void job_finish(struct box *box, struct job *job);
