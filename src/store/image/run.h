/* What one sandbox in an image keeps on disk while it lasts, in the plan's `image_scratch`. */
#pragma once

#include "base/helper.h"
#include "plan/plan.h"

/* Starts as `{.lock = -1}`. */
struct image_run {
    int lock; /* on that folder, once it is made: `hutch prune` removes those without one */
    struct helper removal;
    bool is_winding_down;
};

/* Makes the folders of an overlay that writes to the disk. */
bool image_run_begin(struct image_run *run, const struct plan *plan, struct arena *arena,
                     struct error *error);

/* Makes the scratch folder, if it is not there yet. */
bool image_run_make_scratch(struct image_run *run, const struct plan *plan, struct arena *arena,
                            struct error *error);

/* As prepare_wind_down and prepare_release. */
int image_run_wind_down(struct image_run *run, const struct plan *plan);
void image_run_end(struct image_run *run, const struct plan *plan);
