/* The steps in the life of a box and of a job. supervisor.c decides when each is taken. */
#pragma once

#include "supervise/supervisor.h"

struct job *first_waiting(const struct supervisor *supervisor);

/* Plans a box for the jobs that wait. Call the second while it is BOX_PLANNING. */
void begin_box(struct supervisor *supervisor);
void await_plan(struct supervisor *supervisor);

/* For a box that is BOX_PREPARING: prepares what can be, and starts init when all is. */
void prepare_box(struct supervisor *supervisor);

/* Takes the reports that init has sent so far. */
void hear_from_init(struct supervisor *supervisor);

/* For a box that is alive and has a gateway. */
void serve_network(struct supervisor *supervisor);

/* In a lasting sandbox: concludes the jobs that have ended. False if one waits for --disk. */
bool conclude_ended_jobs(struct supervisor *supervisor);

/* For a box that is BOX_ENDING and whose init can be reaped: concludes its jobs. */
void reap_box(struct supervisor *supervisor);

/* For a box that is BOX_IN_REVIEW and no longer occupied: finishes its jobs, and releases it. */
void remove_box(struct supervisor *supervisor);

/* Where notes about the sandbox go. In a lasting one they wait there for hand_over_notes. */
struct result *notes_of(struct supervisor *supervisor);
void hand_over_notes(struct supervisor *supervisor, struct result *result);

/* Says them now, if a person is waiting for the command to start. */
void say_notes_so_far(struct supervisor *supervisor);

/* A mount follows a folder that the host moves away. These two tell if another has its name now. */
void note_sources(struct box *box);
const char *replaced_source(const struct box *box);

/* As part of a chore: makes a new plan for a lasting sandbox. */
bool replan(struct box *box, const string_list *own_outputs, bool needs_review,
            struct chore *chore);

/* Whether slow work would hold nothing up: no process runs in any sandbox that the loop serves. */
bool may_block(const struct supervisor *supervisor);

/* Takes the outcomes of the box's helpers, and begins the reviews that are due. */
void tend_box(struct supervisor *supervisor);

/* Whether a chore or a renewal of the guards is under way. */
bool box_is_occupied(const struct box *box);

/* In a lasting sandbox that stands and is not occupied: takes one step towards the job's start. */
void advance_waiting_job(struct supervisor *supervisor, struct job *job);

/* Gives the job a slot and its streams, and starts its clock. */
bool job_open(struct box *box, struct job *job, struct slot *slot, struct error *error);

/* In a lasting sandbox that stands: hands the job to a process. */
bool job_start(struct box *box, struct job *job, struct error *error);

/* Once its process has the other ends of the streams. */
void job_connect(struct box *box, struct job *job);

/* Has init end every process of the job at that moment. */
void job_end_at(struct box *box, struct job *job, int64_t moment);

/* The command never ran. `box` is NULL if the job's process never stood in it. */
void job_fail(const struct box *box, struct job *job, const struct error *error);

/* For a job that is still running: adds the walls that it has hit to its result. */
void job_report_so_far(struct box *box, struct job *job);

/* Adds the walls, hosts and notes of `news` to the result of a job that may yet run for long. */
void take_news(struct result *result, const struct result *news);

/* For a shell, after each turn: tells its terminal what is new. Gives the moment to call again. */
int64_t report_interim(struct supervisor *supervisor, struct job *job);

/* Shows on the job's terminal what its result has gained, if this is a moment for that. */
void say_news(struct job *job);

/* After the job's end, or its sandbox's: gives the result its verdict and its evidence. */
void job_conclude(struct box *box, struct job *job, const struct limit_usage *usage);

/* Moves output on to the reader, and finishes the job when that is done or given up. */
void job_deliver(struct box *box, struct job *job);

/* After its review: the job is finished as soon as its output is delivered. */
void job_let_go(struct job *job);

/* Both drop whatever output is left. The second first gives the verdict on its ending so far. */
void job_finish(struct box *box, struct job *job);
void job_cut_short(struct box *box, struct job *job);
