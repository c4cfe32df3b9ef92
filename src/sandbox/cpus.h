/*
 * Where the processes of a starting sandbox run. The supervisor and init take turns, and left to
 * itself the scheduler moves each turn to an idle cpu, which is slow to wake and has cold caches.
 * So both stay on one cpu, and the command's process works beside them on the others.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* The zero value pins nothing. */
struct cpus {
    bool is_pinned;
    cpu_set_t all, others;
};

/* Fills in the two sets. False if this process has no cpu but the one that it is on. */
bool cpus_find(struct cpus *cpus);

/* Whether a cpu is idle. Work that is pinned to a busy one waits there for a whole time slice. */
bool cpus_are_spare(void);

/* Keeps this process, and what it forks, on the cpu that it is on. */
void cpus_pin(struct cpus *cpus);

/* Moves a child of a pinned process to the other cpus. */
void cpus_move_aside(const struct cpus *cpus, pid_t pid);

/* Gives a process all the cpus that were there before. Says why it failed in errno. */
bool cpus_restore(const struct cpus *cpus, pid_t pid);

void cpus_unpin(struct cpus *cpus);
