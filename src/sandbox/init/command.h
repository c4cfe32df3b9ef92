/* A job's process, from its fork to the exec of its command. */
#pragma once

#include "sandbox/network.h"

struct job_process {
    const struct launch *launch;
    struct arena *arena;
    unsigned slot;
    int channel;

    /*
     * The process confines itself and then waits here: for a byte from init if it is the only job,
     * or else for its setup from the supervisor. -1 if there is nothing to wait for.
     */
    int gate;
    enum network_work network; /* comes first, and if there is any, a byte on the gate follows */
    int tty;                   /* the terminal that init has opened for it, or -1 */

    struct job_setup setup;
    char **envp;
};

/* Takes the fields above `setup`. */
_Noreturn void command_main(struct job_process process);

/* Makes these the process's first descriptors, and closes all others but those two. */
bool take_descriptors(const struct plan *plan, const int fds[JOB_FDS], int *channel, int gate,
                      struct error *error);
