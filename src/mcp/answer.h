/* What a tool call returns. */
#pragma once

#include "mcp/look.h"

/* The result as a short text for the model, and if `is_structured` as an object too. */
json_t *answer_with_result(const struct tool_use *use, const struct job *job, bool is_structured);

/* `result` is from look_take. */
json_t *answer_with_job(const struct look *look, const struct result *result, bool is_structured);

/* For a call that was not carried out, in words from which the model can put it right. */
json_t *answer_with_refusal(const struct error *why);
