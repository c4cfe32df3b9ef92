/* Where drafts are kept, and who may use one at a time. docs/drafts.md gives the format. */
#pragma once

#include <time.h>

#include "plan/plan.h"

enum { DRAFT_FORMAT = 1, LONGEST_DRAFT_NAME = 128 };

enum store_use {
    STORE_RUN,    /* creates the draft if need be, and excludes other runs and STORE_CHANGE */
    STORE_READ,   /* goes along with a run, and waits for STORE_CHANGE */
    STORE_CHANGE, /* excludes everything else */
    STORE_DROP,   /* the same, for a draft in any state */
};

struct store {
    const char *name; /* NULL for the draft of --discard */
    const char *path, *workspace;
    int dir, lock;
    enum draft_method method; /* DRAFT_AUTO until a new draft has been given one */
    time_t created;
    bool has_leftovers; /* of a killed hutch, for store_clear_leftovers */

    /* The start, in nanoseconds on the wall clock, of a run that the bases do not yet hold; or 0.
     */
    int64_t since;
};

#define scoped_store __attribute__((cleanup(store_close))) struct store
#define NO_STORE ((struct store){.dir = -1, .lock = -1})

/* Finds a draft's path and method, and opens nothing. With no name, a new path for --discard. */
bool store_peek(struct store *store, const struct plan *plan, const char *name, struct arena *arena,
                struct error *error);

/* Of the plan it needs only the caller and the workspace. */
bool store_open(struct store *store, const struct plan *plan, const char *name, enum store_use use,
                struct arena *arena, struct error *error);

/* A draft without a name. Also removes those that killed runs left behind. */
bool store_open_nameless(struct store *store, const struct plan *plan, struct arena *arena,
                         struct error *error);

/* Makes the draft of --discard at the path that store_peek gave. EAGAIN asks for another path. */
bool store_open_temporary(struct store *store, const struct plan *plan, const char *path,
                          struct arena *arena, struct error *error);

/* For a new draft. This can take long. Failures are in errno alone. */
bool store_clear_leftovers(const struct store *store);

void store_close(struct store *store);

/* The workspace's drafts, sorted. */
bool store_names(const struct plan *plan, struct arena *arena, string_list *names,
                 struct error *error);

/* With this a new draft starts to exist. */
bool store_set_method(struct store *store, enum draft_method method, struct error *error);

/* The time now, such that files changed from here on have a ctime that is no earlier. */
int64_t store_clock(const struct store *store);
bool store_set_since(struct store *store, int64_t since, struct error *error);

/* For a run: keeps readers out, or lets them in again. */
bool store_exclude_readers(const struct store *store, bool exclude, struct error *error);

/* Makes those who write to the workspace take turns, until the descriptor is closed. */
int store_lock_workspace(const struct store *store, struct error *error);

bool store_is_in_use(const struct store *store);
bool store_drop(struct store *store, struct error *error);

const char *method_name(enum draft_method method);
