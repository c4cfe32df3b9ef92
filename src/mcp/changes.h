/* show_changes. A diff can take a while, so `hutch draft diff` makes it in a process of its own. */
#pragma once

#include "supervise/session.h"
#include "supervise/streams/capture.h"

struct changes {
    struct session_call *call;
    const struct plan *plan;
    pid_t pid;
    int out; /* call changes_serve when this has POLLIN */
    int err;
    struct capture capture;
    int64_t began;
};

/* Runs the call's `argv`, whose first word stands for this program. */
bool changes_start(struct changes *changes, const struct plan *plan, struct session_call *call,
                   struct error *error);

void changes_serve(struct changes *changes);

/* Finishes the call as cancelled by `signal`. */
void changes_cancel(struct changes *changes, int signal);
