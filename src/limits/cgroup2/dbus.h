/* The one D-Bus message that hutch sends, and as much of the answers as it needs to read. */
#pragma once

#include "base/text.h"
#include "limits/cgroup2/bounds.h"

/* StartTransientUnit for a delegated scope that holds the sender, under the bounds. */
struct buffer message_start_scope(struct arena *arena, const char *unit,
                                  const struct bounds *bounds);

enum { MESSAGE_HEAD_SIZE = 16 };

/* The size of the whole message that starts with `head`. */
uint64_t message_size(const char head[MESSAGE_HEAD_SIZE]);

/* If a whole message is an error, its text. Otherwise NULL. */
const char *message_refusal(struct arena *arena, const char *message);

/* Whether a whole message says that the job which starts `unit` is over, for better or worse. */
bool message_ends_job(const char *message, const char *unit);
