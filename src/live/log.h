/* The end of a detached job's output. It is kept in memory, and goes with the sandbox. */
#pragma once

#include "supervise/loop.h"

enum { LOG_SIZE = 1 << 20 };

struct log {
    int source; /* -1 once every process of the job has closed its end */
    struct pollfd event;
    char *ring;
    uint64_t total; /* of all that was written */
};

/* Gives the end that the job writes to, or -1. */
int log_open(struct log *log, struct arena *arena, struct error *error);

void log_read(struct log *log);

/* The oldest byte that is still there. */
uint64_t log_start(const struct log *log);

/* Some of the bytes from `offset` on, which lies between that and `total`. */
const char *log_at(const struct log *log, uint64_t offset, size_t *size);
