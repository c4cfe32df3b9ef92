/* Starts the sandbox of a line and waits for its command. */
#pragma once

#include "bwrap/line.h"

struct outcome {
    int exit_code;
    int signal; /* one that hutch-bwrap itself received, and is to die of; or 0 */
};

/* False if the command never ran. */
bool monitor_run(struct line *line, struct outcome *outcome, struct error *error);
