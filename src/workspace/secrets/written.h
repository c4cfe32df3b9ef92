/* After a job: keeps the files with a secret's name that it wrote from being hidden next time. */
#pragma once

#include "plan/plan.h"
#include "spec/result.h"

/* `start` is by clock_now. `wrote_blocks` is what getrusage says of the job's processes. */
void remember_written_secrets(const struct plan *plan, const string_list *argv, int64_t start,
                              bool wrote_blocks, struct result *result);
