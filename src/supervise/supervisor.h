/* The one loop outside: reports, signals, streams, limits and the deadline. */
#pragma once

#include "supervise/box.h"
#include "supervise/streams/streams.h"

/* From a sandbox that stands to a sandbox that is gone, with its output delivered. */
void supervise(struct box *box, struct streams *streams, int signals, struct result *result);
