/* Messages in bubblewrap's words, because programs match on them to choose a fallback. */
#pragma once

#include "bwrap/line.h"

/* Prints "bwrap: ..." as one escaped line on standard error. `level` is one of syslog's. */
void message_print(const struct line *line, int level, const char *text);

/* Words the reason why a command never ran as bubblewrap would. `mount` may be NULL. Returns false.
 */
bool message_reword(const struct line *line, const struct error *cause, const struct mount *mount,
                    struct error *error);
