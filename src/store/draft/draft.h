/* Where drafts are kept, and who may use one at a time. docs/drafts.md gives the format. */
#pragma once

#include <time.h>

#include "base/table.h"
#include "plan/plan.h"
#include "plan/workspace.h"

enum { DRAFT_FORMAT = 1, LONGEST_DRAFT_NAME = 128 };

enum draft_use {
    USE_RUN,    /* creates the draft if need be, and excludes all but readers */
    USE_READ,   /* goes along with a run, and waits for any other use */
    USE_DROP,   /* excludes everything else, and takes a draft in any state */
    USE_BORROW, /* excludes everything else, but only pauses a lasting sandbox that has it */
    USE_TAKE,   /* as USE_RUN, but a lasting sandbox that has the draft is ended */
};

struct draft {
    const char *name; /* NULL for the draft of --discard */
    const char *path, *workspace;
    int dir, lock;
    int holder;               /* the connection to a sandbox that lends the draft, or -1 */
    bool is_mounted;          /* by that one, so nothing in `files` may be replaced or removed */
    enum draft_method method; /* DRAFT_AUTO until a new draft has been given one */
    time_t created;
    mode_t top_mode;    /* that `files` began with; 0 if that is not known */
    uint64_t kept_size; /* of the files in an undo record */
    int overlay;        /* the top of its overlay while a run has it mounted, or -1 */
    bool has_leftovers; /* of a killed hutch, which draft_make_folders takes long to clear */

    known_folders folders; /* some of the host's, as they were before this run */

    /* For the paths that this run renamed something to: whether the host had anything there. */
    struct table renamed_to;

    /* When a run began whose changes have no bases yet, in wall-clock nanoseconds; or 0. */
    int64_t since;
    uint64_t top_inode; /* of the workspace at that time; 0 if that is not known */
};

#define scoped_draft __attribute__((cleanup(draft_close))) struct draft
#define NO_DRAFT ((struct draft){.dir = -1, .lock = -1, .holder = -1, .overlay = -1})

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

void draft_close(struct draft *draft);

/* An undo record is a draft that is named NAME@NUMBER and takes no runs. 0 for any other name. */
uint64_t undo_number(const char *name);

/* What the workspace has in `folder`, which is "drafts" or "undo", sorted. */
bool draft_names(const struct plan *plan, const char *folder, struct arena *arena,
                 string_list *names, struct error *error);

/* Makes the folders of a new draft, whose top has the workspace's mode. */
bool draft_make_folders(struct draft *draft, const struct plan *plan, struct error *error);

/* With this a new draft starts to exist. */
bool draft_set_method(struct draft *draft, enum draft_method method, struct error *error);

/* The time now, such that files changed from here on have a ctime that is no earlier. */
int64_t draft_clock(const struct draft *draft);
bool draft_set_since(struct draft *draft, int64_t since, struct error *error);

/* For a run: keeps readers out, or lets them in again. */
bool draft_exclude_readers(const struct draft *draft, bool exclude, struct error *error);

/* For a run's scan: keeps it apart from a command that has borrowed the draft. */
bool draft_lock_bases(const struct draft *draft, bool lock, struct error *error);

/* Makes all applies take turns, since workspaces can overlap, until the descriptor is closed. */
int draft_take_turn(const struct plan *plan, struct error *error);

/* Puts what is in its own `folder` in place of all else. It exists again once it has a method. */
bool draft_replace(struct draft *draft, const char *folder, struct error *error);

bool draft_is_in_use(const struct draft *draft);
bool draft_drop(struct draft *draft, struct error *error);

const char *method_name(enum draft_method method);
