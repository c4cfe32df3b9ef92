/*
 * A helper is a process that does one piece of work for hutch, outside any sandbox. It dies with
 * its parent, dumps no core, and has only the descriptors that it was given.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct helper_task {
    const char *name; /* for errors: "the draft's copy" */

    /*
     * The work is either a function or a program. A function runs in a copy of the parent's memory
     * with the environment wiped, and keeps standard error and `fds` under their own numbers. One
     * that changes its uid or gid must call helper_die_with_parent again.
     */
    bool (*function)(void *data, struct error *error);
    void *data;
    size_t returned_size;   /* this much of `data` is copied back, whether or not it succeeds */
    bool keeps_environment; /* for work that its parent would otherwise do itself */

    /*
     * A program is this executable started afresh, so it has none of the parent's memory. Whatever
     * lasts long or parses hostile bytes should be one. `fds` become its descriptors 0, 1, 2 and so
     * on, with /dev/null for -1. It succeeds by exiting with 0.
     */
    char *const *argv, *const *env;
    const char *program; /* another executable, or NULL */

    const int *fds;
    size_t fd_count;
    int namespaces;   /* CLONE_NEW* flags. With CLONE_NEWUSER it has every capability in there. */
    int64_t deadline; /* on the monotonic clock; 0 for none */
    uint64_t memory;  /* the most that it may allocate; 0 for no limit */
};

enum { MAX_HELPER_FDS = 8 };

/* The zero value is no helper. */
struct helper {
    struct helper_task task;
    pid_t pid;  /* 0 once it has been reaped */
    int fd;     /* has POLLIN when it has ended, and helper_wait will return at once */
    int answer; /* on which it sends its error and data */
    int status; /* as waitpid gave it */
};

/* On failure errno says why. */
bool helper_start(struct helper *helper, const struct helper_task *task, struct error *error);

bool helper_has_ended(const struct helper *helper);

/* Waits for the end or the deadline, reaps the helper, and says whether its work succeeded. */
bool helper_wait(struct helper *helper, struct error *error);

/* Kills and reaps it, if it is there. */
void helper_stop(struct helper *helper);

/* helper_start and helper_wait. */
bool helper_run(const struct helper_task *task, struct error *error);

bool helper_die_with_parent(void);
