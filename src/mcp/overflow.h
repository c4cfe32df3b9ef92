/* Output that a reply has to cut is written whole to a file inside, by a job of its own. */
#pragma once

#include "mcp/runner.h"

/* It must not move once it has started. */
struct overflow {
    struct buffer whole; /* up to MAX_COPY bytes, which the caller gathers */
    struct runner runner;
    const char *path; /* NULL until it starts */
};

void overflow_init(struct overflow *overflow, struct arena *arena);

/* `number` counts the server's files from 1. Only the newest few of them stay. */
void overflow_start(struct overflow *overflow, uint64_t number, const struct toolbox *toolbox,
                    struct supervisor *shared);

/* Once its job is finished: names the file in the result whose output was cut. */
void overflow_report(const struct overflow *overflow, struct result *result);
