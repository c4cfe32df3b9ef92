/* What a tool call returns. */
#pragma once

#include "mcp/background.h"

/* The result as a short text for the model, and if `is_structured` as an object for programs too.
 */
json_t *answer_with_result(const struct tool_use *use, const struct job *job, bool is_structured);

/* A background job's status, and if `takes_output` what it has printed since the last look. */
json_t *answer_with_job(struct background *background, const struct spec *spec, bool takes_output,
                        bool is_structured);

/* For a call that was not carried out, in words from which the model can put it right. */
json_t *answer_with_refusal(const struct error *why);
