/* The two ends of a box's life, for supervisor.c: how it comes to stand, and what follows its end.
 */
#pragma once

#include "supervise/supervisor.h"

/* Plans a box for the jobs that wait. */
void begin_box(struct supervisor *supervisor);

/* For a box that is BOX_PREPARING: prepares what can be, and starts init when all is. */
void prepare_box(struct supervisor *supervisor);

/* For a box that is BOX_ENDING and whose init can be reaped: finishes its jobs, and releases it. */
void remove_box(struct supervisor *supervisor);

/* Gives the notes that have come up between the jobs of a lasting sandbox to one of them. */
void hand_over_notes(struct supervisor *supervisor, struct result *result);
