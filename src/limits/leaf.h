/*
 * A leaf is the cgroup of one sandbox, in either version. Its directory is locked while its hutch
 * lives, which tells a later run, even one in another pid namespace, what it may sweep away.
 */
#pragma once

#include "spec/result.h"

struct leaf {
    int parent; /* borrowed */
    int dir;    /* holds the lock; -1 if there is no leaf */
    char name[32];
};

/* The kernel's name for the controller that holds a limit. */
static inline const char *controller_of(enum limit limit)
{
    return limit == LIMIT_CPUS ? "cpu" : limit_name(limit);
}

/* Whether a list such as "cpu,cpuacct" or "cpu memory" has the word. */
bool has_word(const char *words, const char *word);

bool set_number(int dir, const char *file, uint64_t number, struct error *error);

/* `parent` may be an O_PATH descriptor. On failure `dir` is -1 and `error->code` says why. */
bool leaf_make(struct leaf *leaf, int parent, struct error *error);

/* The number after `key` in one of a leaf's files, or its only number if `key` is NULL; else 0. */
uint64_t leaf_read(int dir, const char *file, const char *key);

/* Call this once the last process has been reaped. It does nothing if `dir` is -1. */
void leaf_remove(struct leaf *leaf);

/*
 * Removes what killed runs left in the parent, whether or not this leaf was made there. Best called
 * while the command runs.
 */
void leaf_sweep(const struct leaf *leaf);
