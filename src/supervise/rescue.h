/*
 * A move into scratch is a copy and a removal, and the kernel keeps no trace of it. But the copy
 * has the original's modification time, a folder of the host's has changed since, and the original
 * is nowhere to be found. What has all three signs is saved to the store before the scratch goes.
 */
#pragma once

#include "plan/plan.h"

/* Something that the command has put in a folder that hutch made on a scratch mount. */
struct stray {
    const struct mount *scratch;
    int fd;             /* of that mount */
    const char *path;   /* inside */
    bool is_deliberate; /* it lies where tools put no temporary files */
    bool is_moved;      /* it is, or holds, the only copy of a file of the host's */
    bool is_in_doubt;   /* the search left out something in it or beside it, which may be such */
};
typedef LIST(struct stray) stray_list;

/* Sets `is_moved`, and settles `is_in_doubt`. No process may be left inside. */
void rescue_find(const struct plan *plan, stray_list *strays);

/* A new folder in the store, or NULL with errno set. */
const char *rescue_folder(const struct plan *plan, struct arena *arena);

/* Copies all that it can, and adds that to `taken`. Says why if any is missing, or gives NULL. */
const char *rescue_copy(const struct plan *plan, const struct stray *stray, const char *folder,
                        uint64_t *taken);
