/* A rename under a draft's overlay: the draft takes note, and a directory is made movable first. */
#pragma once

#include <linux/seccomp.h>

#include "base/helper.h"
#include "store/prepare.h"

/* Starts with a plan and what was prepared for it. */
struct renames {
    const struct plan *plan;
    struct prepared *prepared;
    struct helper helper; /* the last one that was started */
};

bool is_rename(int number);

/* While this holds, renames_observe may wait. */
bool renames_are_busy(const struct renames *renames);

/* True if a helper has taken the call over, and will let it through when the way is clear. */
bool renames_observe(struct renames *renames, int root, int listener,
                     const struct seccomp_notif *call);

/* Waits for the helper, which must not leave a directory in two halves. */
void renames_finish(struct renames *renames);
