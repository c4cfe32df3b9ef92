/*
 * The supervisor builds a sandbox for its jobs, watches over them, and gives each its result. It is
 * the one engine under `run`, `shell`, `mcp` and `hutch-bwrap`, each of which turns a loop:
 *
 *     supervisor_add(&supervisor, &job);
 *     while (job.state != JOB_FINISHED) {
 *         supervisor_watch(&supervisor, &loop);
 *         loop_wait(&loop, &error);
 *         supervisor_serve(&supervisor);
 *     }
 */
#pragma once

#include "supervise/ask/questions.h"
#include "supervise/box.h"
#include "supervise/job.h"
#include "supervise/loan.h"
#include "supervise/remote.h"

/* Must not move once it has a job. */
struct supervisor {
    /* The caller fills in these two, and leaves the rest zero. */
    const struct spec *spec;
    const struct context *context;

    /* Or else this: a plan that is finished, with nothing to prepare or review. */
    const struct plan *given;
    bool is_held;    /* its job waits for a REQUEST_RELEASE */
    int withheld_fd; /* if it is held: a descriptor of which init must keep no copy, or -1 */

    /* Or, beside the first two, this: its one job runs in a live sandbox of another process's. */
    struct remote *remote;

    /* Who takes the questions of --ask, or NULL. The caller watches and serves it. */
    struct questions *questions;

    /*
     * A lasting sandbox serves many jobs, side by side, and is built anew if it dies. Any other has
     * one job and ends with it, and its plan stays in that job's arena.
     */
    bool is_lasting;
    bool is_alone;    /* the only supervisor of its process */
    bool may_pin;     /* it is alone, and a cpu was idle when it began */
    bool shares_loop; /* with other work, which nothing slow must hold up */

    struct box box;
    struct draft_loan loan;
    struct job *jobs;    /* those that are not finished, in the order of their arrival */
    struct spec by_copy; /* takes the place of `spec` once a draft's overlay has failed */
    unsigned replans;    /* how often the store has changed under a plan, for these jobs */
    bool is_closed;
    bool has_stopped;                     /* its loop, so what is left to do may wait in place */
    struct port_pair ports[MAX_FORWARDS]; /* those that were last published */
    size_t port_count;

    /* Notes that come up in a lasting sandbox between jobs wait here for the next. */
    struct arena notes_arena;
    struct result notes;
};

/* At most MAX_RUNNING_JOBS at a time. A job that cannot start may be finished on return. */
void supervisor_add(struct supervisor *supervisor, struct job *job);

void supervisor_watch(struct supervisor *supervisor, struct loop *loop);
void supervisor_serve(struct supervisor *supervisor);

/* How long a cancelled command has to tidy up. */
#define CANCEL_GRACE (3 * SECOND)

/* With a `grace`, the command first gets the signal and has that long to end by itself. */
void supervisor_cancel(struct supervisor *supervisor, struct job *job, int signal, int64_t grace);

/* Sends init a request about a job, unless the job is not inside. */
void supervisor_ask(struct supervisor *supervisor, const struct job *job, enum request_kind kind,
                    int64_t value);

/* For a lasting sandbox: asks every process to end. The box no longer stands once they all have. */
void supervisor_terminate(struct supervisor *supervisor);

/*
 * For when the loop has stopped: ends the sandbox, waits for that, and finishes every job as
 * cancelled by `signal`, or as killed if that is 0. The last notes go into `result`.
 */
void supervisor_close(struct supervisor *supervisor, int signal, struct result *result);

/* Turns the loop for a job that stands in for hutch itself. `signals` is from signals_open. */
void run_in_foreground(struct supervisor *supervisor, struct job *job, int signals);
