/* The steps that take privileges from a process. None can be undone. */
#pragma once

#include <linux/filter.h>

#include "plan/plan.h"

/* Empties all five capability sets and forbids new privileges. */
bool drop_privileges(struct error *error);

/* The same but for the bounding set, which means nothing to a process that will never exec. */
bool drop_capabilities(struct error *error);

/*
 * Leaves the next program no capability but those with a bit in `kept`, and no new privileges.
 * Unless it has uid 0, it gets only those in `ambient`.
 */
bool keep_capabilities(uint64_t kept, uint64_t ambient, struct error *error);

bool forbid_new_privileges(struct error *error);

/* Puts Unix sockets that were bound outside beyond reach, as far as this kernel's Landlock can. */
bool fence_sockets(const struct plan *plan, struct error *error);

/* The version of Landlock's ABI, or 0. */
int landlock_version(void);

enum { LANDLOCK_FENCES_ABSTRACT = 6, LANDLOCK_FENCES_PATHS = 9 };

/* With no listener a referred call would fail with ENOSYS. In this copy it has a fixed answer. */
struct sock_fprog without_referrals(const struct sock_fprog *filter, struct arena *arena);

/* If `referrals` is not NULL it gets the descriptor on which the filter refers calls, or -1. */
bool load_filter(const struct sock_fprog *filter, int *referrals, struct error *error);
