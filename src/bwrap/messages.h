/* Messages in bubblewrap's words, because programs match on them to choose a fallback. */
#pragma once

#include "bwrap/line.h"
#include "sandbox/sandbox.h"

/* Prints "bwrap: ..." as one escaped line on standard error. `level` is one of syslog's. */
void message_print(const struct line *line, int level, const char *text);

/* Words a REPORT_FAILED or REPORT_NOT_STARTED as bubblewrap would. Returns false. */
bool message_reword(const struct line *line, const struct report *report, struct error *error);
