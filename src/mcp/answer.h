/* What a tool call returns. */
#pragma once

#include "mcp/tools.h"

/* The result as a short text for the model, and if `is_structured` as an object for programs too.
 */
json_t *answer_with_result(enum tool tool, const struct job *job, bool is_structured);

/* For a call that was not carried out, in words from which the model can put it right. */
json_t *answer_with_refusal(const struct error *why);
