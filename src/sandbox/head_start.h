/*
 * The kernel takes longer to make the namespaces than hutch takes to plan, and needs no plan for
 * them. So a process makes them on another cpu meanwhile. It shares the supervisor's memory and
 * descriptors, and when the plan is there it forks init, which gets a copy of both, and exits.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/arena.h"

struct head_start;

/* `namespaces` are CLONE_NEW* flags, user and pid among them. NULL if it would not pay. */
struct head_start *head_start_begin(uint64_t namespaces, struct arena *arena);

/*
 * Like sys_clone with `namespaces` as its flags: it returns 0 in a new child of the caller's.
 * After -1, which says nothing about why, clone in the usual way. `head_start` may be NULL.
 */
pid_t head_start_clone(struct head_start *head_start, uint64_t namespaces, int cgroup, int *pidfd);

/* Ends one that was not used. */
void head_start_cancel(struct head_start *head_start);
