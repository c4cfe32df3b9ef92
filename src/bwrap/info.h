/* The JSON of --info-fd and --json-status-fd, laid out as bubblewrap lays it out. */
#pragma once

#include "bwrap/line.h"

/* Gives the pid and the namespaces that were made, and closes --info-fd. */
bool info_started(struct line *line, pid_t pid, struct error *error);

void info_ended(const struct line *line, int exit_code);
