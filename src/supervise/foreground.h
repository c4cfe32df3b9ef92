/* A job that stands in for hutch itself: hutch's signals, and a shell's job control, act on it. */
#pragma once

#include "supervise/supervisor.h"

/* Runs the job to its end. `signals` is from signals_open. */
void run_in_foreground(struct supervisor *supervisor, struct job *job, int signals);
