/* Where drafts are kept, and who may use one at a time. docs/drafts.md gives the format. */
#pragma once

#include <time.h>

#include "plan/plan.h"

enum { DRAFT_FORMAT = 1, LONGEST_DRAFT_NAME = 128 };

enum draft_use {
    USE_RUN,    /* creates the draft if need be, and excludes other runs and USE_CHANGE */
    USE_READ,   /* goes along with a run, and waits for USE_CHANGE */
    USE_CHANGE, /* excludes everything else */
    USE_DROP,   /* the same, for a draft in any state */
};

struct draft {
    const char *name; /* NULL for the draft of --discard */
    const char *path, *workspace;
    int dir, lock;
    enum draft_method method; /* DRAFT_AUTO until a new draft has been given one */
    time_t created;
    bool has_leftovers; /* of a killed hutch, for draft_clear_leftovers */

    /* When a run began whose changes have no bases yet, in wall-clock nanoseconds; or 0. */
    int64_t since;
};

#define scoped_draft __attribute__((cleanup(draft_close))) struct draft
#define NO_DRAFT ((struct draft){.dir = -1, .lock = -1})

/* Finds the path and method of the spec's draft, and only reads. --discard gets a new path. */
bool draft_peek(struct draft *draft, const struct plan *plan, struct arena *arena,
                struct error *error);

/* The method that the plan's spec leads to, for a draft whose own method has been read. */
bool draft_choose_method(const struct draft *draft, const struct plan *plan,
                         enum draft_method *method, struct error *error);

/* Of the plan it needs only the caller and the workspace. */
bool draft_open(struct draft *draft, const struct plan *plan, const char *name, enum draft_use use,
                struct arena *arena, struct error *error);

/* Makes the draft of --discard at the path that draft_peek gave. EAGAIN asks for another path. */
bool draft_open_temporary(struct draft *draft, const struct plan *plan, const char *path,
                          struct arena *arena, struct error *error);

/* For a new draft. This can take long. Failures are in errno alone. */
bool draft_clear_leftovers(const struct draft *draft);

void draft_close(struct draft *draft);

/* The workspace's drafts, sorted. */
bool draft_names(const struct plan *plan, struct arena *arena, string_list *names,
                 struct error *error);

/* With this a new draft starts to exist. */
bool draft_set_method(struct draft *draft, enum draft_method method, struct error *error);

/* The time now, such that files changed from here on have a ctime that is no earlier. */
int64_t draft_clock(const struct draft *draft);
bool draft_set_since(struct draft *draft, int64_t since, struct error *error);

/* For a run: keeps readers out, or lets them in again. */
bool draft_exclude_readers(const struct draft *draft, bool exclude, struct error *error);

/* Makes those who write to the workspace take turns, until the descriptor is closed. */
int draft_lock_workspace(const struct draft *draft, struct error *error);

bool draft_is_in_use(const struct draft *draft);
bool draft_drop(struct draft *draft, struct error *error);

const char *method_name(enum draft_method method);
