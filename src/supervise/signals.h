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

/* Like signals_open, but takes only the signals that would end the process, SIGPIPE among them. */
int signals_open_fatal(struct error *error);

/*
 * The next signal, or 0. One that the caller had hutch ignore, as nohup does, is passed over.
 * `typed`, which may be NULL, says whether a terminal sent it.
 */
int signals_next(int signals, bool *typed);

bool signal_cancels(int signal);

/* When only a write is left, which may wait for ever: from now on a signal ends hutch at once. */
void signals_release(void);

/* Returns if the signal is ignored. */
void die_of(int signal);

/* A shell ends a loop at Ctrl-C only if the program died of it. May return. */
void die_of_interrupt(void);

/* Stops hutch, or its whole process group, until SIGCONT or the deadline. */
void stop_self(bool whole_group, int64_t deadline);
