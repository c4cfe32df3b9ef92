/*
 * A chore is work on the workspace that takes long in a large one: making a plan, or a review. A
 * helper does it while the loop has limits to hold and output to move. When nothing needs the loop
 * it is done in place, which saves a fork.
 */
#pragma once

#include "base/helper.h"
#include "workspace/review.h"

struct chore;
struct supervisor;

/* It may run in a copy of this process, so it changes nothing in memory but the chore. */
typedef bool chore_work(struct chore *chore, struct supervisor *supervisor);

/* The zero value is no chore. It must not move. */
struct chore {
    /* What the work leaves. The helper sends these back, and all that is in the arena. */
    bool succeeded;
    struct error error;
    struct result result; /* for its notes */
    struct plan *plan;    /* a new one, or NULL */
    struct review review; /* of that plan */

    struct arena arena;
    chore_work *work;
    struct supervisor *supervisor;
    struct helper helper;
};

void chore_begin(struct chore *chore, chore_work *work, struct supervisor *supervisor,
                 bool in_place);

/* Whether the outcome is there. Until then `helper.fd` is the descriptor to watch. */
bool chore_is_done(struct chore *chore, bool may_wait);

/* Stops the work, and frees its outcome. */
void chore_clear(struct chore *chore);
