/*
 * pnpm, uv, conda and a local `git clone` make hard links to files that other projects use too. No
 * mount can keep a write from going through one and still let packages be added and removed. So
 * before a job, each such file is replaced by a copy of its own.
 */
#pragma once

#include "base/helper.h"
#include "store/prepare.h"

struct survey;

/* Lists in the plan the folders of packages and objects that may have gained links. */
void plan_hard_links(struct survey *survey, const string_list *packages, const string_list *nested);

/* The zero value has not begun. */
struct unlinking {
    /* The helper sends these back. */
    uint64_t bytes;     /* that were copied */
    size_t last_folder; /* the position in the plan's list of the last one that had any */

    const struct plan *plan;
    struct helper helper;
    bool is_done;
};

/* Copies the files in a helper. It never asks for a new plan. */
enum progress hard_links_advance(struct unlinking *unlinking, const struct plan *plan,
                                 struct wait *wait, struct result *result, struct error *error);

/* The same, and waits for the end. */
bool hard_links_break(const struct plan *plan, struct result *result, struct error *error);
