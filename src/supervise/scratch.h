/* What a command leaves in the sandbox's own /tmp and home, where it would vanish unannounced. */
#pragma once

#include "base/table.h"
#include "sandbox/sandbox.h"
#include "spec/result.h"

/* The zero value is a start. */
struct scratch {
    uint64_t used;     /* a bit for each of the sandbox's scratch mounts that has data in it */
    struct table told; /* the paths that a note has covered */
};

/* Finds out which are used, and adds a wall for each that is full. */
void scratch_measure(struct scratch *scratch, const struct plan *plan,
                     const struct sandbox *sandbox, struct result *result);

/* While the sandbox stands: names, once, what was plainly meant to last. `arena` is the box's. */
void scratch_warn(struct scratch *scratch, const struct plan *plan, const struct sandbox *sandbox,
                  struct arena *arena, struct result *result);

/* Once its processes are gone: rescues what was moved there, and names what is lost. */
void scratch_settle(struct scratch *scratch, const struct plan *plan, const struct sandbox *sandbox,
                    struct arena *arena, struct result *result);
