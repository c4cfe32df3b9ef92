/* A sandbox with all that goes with it, for one command or for many. */
#pragma once

#include "sandbox/filter/filter.h"
#include "sandbox/sandbox.h"

struct box {
    struct arena *arena;
    const struct invocation *invocation;
    struct context context;
    struct plan plan;
    struct draft *draft;
    int state_lock;
    struct limits *limits;
    struct filter_request filter;
    struct gateway *gateway;
    struct launch launch;
    struct sandbox sandbox;
};

/* Call these three in order, and box_close however far they got. Notes go to `result`. */

/* May wait for another run, and holds nothing that would outlast a signal. */
bool box_plan(struct box *box, const struct invocation *invocation, struct arena *arena,
              struct result *result, struct error *error);

/* Opens the limits and the gateway, and fills `launch`, whose stdio and deadline are the caller's.
 */
bool box_equip(struct box *box, unsigned own_processes, struct error *error);

/* Returns when the sandbox stands. */
bool box_start(struct box *box, struct result *result, struct error *error);

void box_close(struct box *box, struct result *result);

/* The filter that a plan gets, given what holds its limit on cpus. */
struct filter_request box_filter_request(const struct plan *plan, enum mechanism cpus_by);
