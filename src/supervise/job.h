/* A job is one command in a sandbox, from the moment it is asked for to its last byte of output. */
#pragma once

#include "report/verdict.h"
#include "supervise/evidence.h"
#include "supervise/referrals.h"
#include "supervise/streams/relay.h"

enum job_state {
    JOB_WAITING, /* for its sandbox to stand */
    JOB_RUNNING,
    JOB_DELIVERING, /* it has ended, and its reader has not yet taken all of the output */
    JOB_IN_REVIEW,  /* only the notes about what it left in the workspace are still to come */
    JOB_FINISHED,
};

/* What a job that waits in a standing sandbox needs next: see upkeep.c. */
enum check { CHECK_LOOK, CHECK_PLAN, CHECK_LINKS, CHECK_NOTHING };

/* It belongs to the caller, who leaves it in place until it is finished. */
struct job {
    /* The caller fills in these, and the result's arena. */
    string_list argv;           /* none: the plan's command, in a sandbox that does not last */
    const char *program;        /* NULL: the first of `argv` */
    string_list env;            /* NAME=VALUE, on top of the plan's, in a sandbox that lasts */
    string_list own_outputs;    /* there too: as a context's, but for this job */
    const char *cwd;            /* absolute, or from where the plan starts; NULL for that place */
    const char *callers_cwd;    /* on the host, if it is not the plan's */
    struct inherited inherited; /* there too */
    struct stream streams[JOB_FDS];
    struct pty_setup terminal; /* if a ROUTE_DIRECT has FD_TERMINAL: the caller relays it */
    uint64_t timeout_ms;
    bool wants_evidence; /* of walls that it hit, even if it succeeds */
    bool runs_nothing;   /* it finishes as soon as the sandbox stands */

    bool tells_start; /* in a sandbox that lasts, and without a terminal: sets `has_started` */

    enum job_state state;
    bool has_started; /* its program has been executed */
    int master;       /* of `terminal`. The caller sets it to -1, and takes it when it has come. */
    struct ending ending;
    struct result result;
    int stopped_by; /* the signal that stopped a command with a terminal; the caller clears it */

    /* The rest is the supervisor's. */
    struct job *next;
    struct slot *slot; /* NULL unless init knows of the job */
    struct job_setup setup;
    struct relay relay;
    struct evidence before;
    struct observed observed;
    bool met_pids;    /* a runtime says that it failed with as many processes as it may have */
    bool had_company; /* processes that are not its own were inside while it ran */
    int64_t began, deadline, ended;
    int64_t give_up;   /* on init's ending the job, or later on the reader of its output */
    bool wrote_blocks; /* to a disk, as far as the kernel counts that */
    int64_t next_interim, interim_line; /* for report_interim */
    bool has_ended;                     /* init has said so */
    enum check check;
    enum { REVIEW_NONE, REVIEW_DUE, REVIEW_BEGUN, REVIEW_DONE } review;
    bool has_waited_for_links; /* a search for hard links was started for it */
};
