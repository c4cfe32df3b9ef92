/*
 * The inside of a sandbox that serves many commands, and what it and the supervisor say to each
 * other. Init makes a process for a call before the command is known. That process confines itself
 * and then waits on a socket of its own, its line, to be told what to become.
 */
#pragma once

#include <limits.h>

#include "sandbox/sandbox.h"

/* From the supervisor to init, on the sandbox's channel. */
struct order {
    enum {
        ORDER_PREPARE, /* with the descriptors below */
        ORDER_END, /* at `moment`, end every process of the call unless its command has exited */
    } kind;
    unsigned slot; /* the call's, until init has sent its outcome */
    int64_t moment;
};

enum { PREPARE_LINE, PREPARE_OUT, PREPARE_ERR, PREPARE_FDS };

/* One more than can run, for the process that is made ahead. */
enum { CALL_SLOTS = 65 };

/* From init to the supervisor: one for each ORDER_PREPARE. */
struct outcome {
    unsigned slot;
    int fork_error; /* an errno value if there never was a process */
    bool expired;   /* init ended the call, and all of its processes are gone */
    bool alone;     /* init is the only process left in the sandbox */
    int wait_status;
    struct rusage usage;
};

/* The kernel takes 128 KiB for one argument, and a socket about 200 for one message. */
enum { MAX_CALL_WORD = 100 * 1024, MAX_CALL_WORDS = MAX_CALL_WORD + 2 * PATH_MAX };

/* From the supervisor, on the line. The input comes with it, and then the script. */
struct errand {
    bool has_input, has_script;
    char
        words[MAX_CALL_WORDS]; /* the directory and then argv, each with its NUL; sent no further */
};

/*
 * Back on the line come reports: REPORT_FILTERED with the filter's referrals if there are any, and
 * REPORT_FAILED or REPORT_NOT_STARTED. Exec closes the line, so a command can say nothing on it.
 */
enum { NO_PROGRAM, NO_DIRECTORY }; /* the value of a REPORT_NOT_STARTED */

/* For `launch.serve`. */
void session_serve_calls(const struct launch *launch, int channel, struct arena *arena);
