/* Runs the sandbox of a line, and ends as bubblewrap would. */
#pragma once

#include "bwrap/line.h"

/* Gives the exit code, unless it dies of a signal that it has received. */
int line_run(struct line *line);
