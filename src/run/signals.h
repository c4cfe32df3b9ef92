/* The supervisor's signals, read from a descriptor. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "base/error.h"

/*
 * Blocks those that it reads, and SIGPIPE and SIGXFSZ, so that a write fails instead. SIGCHLD gets
 * its default action: were it ignored, the kernel would discard init's status. They stay blocked
 * to the end, so that the result is always written.
 */
int signals_open(struct error *error);

/* The next signal, or 0. One that the caller had hutch ignore, as nohup does, is passed over. */
int signals_next(int signals);

bool signal_cancels(int signal);

/* Stops hutch, or its whole job, until SIGCONT or the deadline. */
void stop_self(bool whole_job, int64_t deadline);
