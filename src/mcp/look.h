/* A call that starts a background job or looks at one: when it is answered, and with what. */
#pragma once

#include "mcp/background.h"

struct look {
    struct background *job; /* NULL until it begins. The job is kept until look_free. */
    const struct tool_use *use;
    int64_t began, until;
    bool saw_end;
};

/* For the job tool, this types the input and sends the signal. */
bool look_begin(struct look *look, struct background *job, const struct tool_use *use,
                struct error *error);

/* The moment from which it is to be answered. What the job does can bring that forward. */
int64_t look_ends(const struct look *look);

/* Adds to `result` what the job has come to since the last look. `whole` gets the uncut output. */
void look_take(struct look *look, size_t limit, struct result *result, struct buffer *whole);

void look_free(struct look *look);
