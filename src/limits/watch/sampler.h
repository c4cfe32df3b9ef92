/* Decides when to measure a sandbox's memory, how closely, and whether it is over its limit. */
#pragma once

#include "limits/watch/measure.h"

/* Starts as `{.limit = bytes}`. With a limit of 0 it only counts processes. */
struct sampler {
    uint64_t limit;
    struct gauge gauge;
    struct sample last;
    uint64_t used;       /* an estimate, which errs on the high side */
    int64_t exact_again; /* until then, `used` is the last exact figure plus the growth since */
    int64_t cost;        /* of the last sample, in cpu time */
    int64_t exact_cost;  /* of the exact measurement that followed it, if one did */
};

/* True if the sandbox is over the limit. */
bool sampler_check(struct sampler *sampler, const struct inside *inside);

/* How long to wait before the next check: `longest` at most, unless that would cost too much. */
int64_t sampler_pause(const struct sampler *sampler, int64_t longest);
