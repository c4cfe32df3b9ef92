/* How a run ended: its status, exit code and message. */
#pragma once

#include "supervise/box.h"

/* From the command's wait status. */
void verdict_ended(struct result *result, const struct plan *plan, int status);

void verdict_timeout(struct result *result, uint64_t timeout_ms);
void verdict_out_of_memory(struct result *result, const struct plan *plan);

/* After verdict_out_of_memory, where a higher --memory would not have helped. */
void verdict_outer_memory(struct result *result);

void verdict_cancelled(struct result *result, int signal);

/* exec failed with the errno value `code`. The sandbox must still be open. */
void verdict_not_started(struct result *result, const struct box *box, const char *program,
                         int code);
