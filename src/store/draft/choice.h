/* How and where a run's draft will be kept. Finding that out only reads, so a plan can hold it. */
#pragma once

#include "store/draft/draft.h"

struct draft_choice {
    enum draft_method method; /* DRAFT_OVERLAY or DRAFT_COPY */
    const char *files;        /* the overlay's upper folder, or the copy */
    const char *work;         /* the overlay's work folder */
};

/*
 * For a spec with --draft or --discard. Of the plan it needs the caller, the workspace and the
 * identity. The folders need not exist yet, and for --discard each call names new ones.
 */
bool draft_choose(struct draft_choice *choice, const struct plan *plan, struct arena *arena,
                  struct error *error);

/* The method that the plan's spec leads to, for a draft whose own method has been read. */
bool draft_choose_method(const struct draft *draft, const struct plan *plan,
                         enum draft_method *method, struct error *error);

/* Whether the draft that the plan's spec names has been made. A damaged one has. */
bool draft_exists(const struct plan *plan, struct arena *arena);
