/*
 * pnpm, uv, conda and a local `git clone` make hard links to files that other projects use too. No
 * mount can keep a write from going through one and still let packages be added and removed. So
 * before a job, each such file is replaced by a copy of its own.
 */
#pragma once

#include "base/helper.h"
#include "plan/plan.h"
#include "spec/result.h"

struct survey;

/* Lists in the plan the folders of packages and objects that may have gained links. */
void plan_hard_links(struct survey *survey, const string_list *packages, const string_list *nested);

/* The work of a helper, which has a pid until hard_links_finish. The zero value has not begun. */
struct unlinking {
    /* The helper sends these back. */
    uint64_t bytes; /* that were copied */
    char last_folder[512];

    const struct plan *plan; /* for the helper, which has its own copy */
    struct helper helper;
};

/* Starts the helper, unless the plan lists no folder. */
bool hard_links_start(struct unlinking *unlinking, const struct plan *plan, struct error *error);

/* Once the helper has ended. */
bool hard_links_finish(struct unlinking *unlinking, struct result *result, struct error *error);
