/*
 * A session has one terminal, so in a lasting sandbox each job with a terminal has a session of its
 * own. The kernel stops a process for Ctrl-Z only if its parent is in its session, which init is
 * not. So the job's first process stays as the leader: it forks the command, tells the supervisor
 * when that stops, takes the supervisor's requests from the gate, and ends as the command did.
 */
#pragma once

#include "sandbox/init/command.h"

/* Returns only in the command's process, or if there can be none. */
bool lead_session(struct job_process *job, struct error *error);
