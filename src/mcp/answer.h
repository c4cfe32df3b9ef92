/* What a tool call returns. */
#pragma once

#include "mcp/tools.h"

/*
 * The result twice over: as an object for programs, and as a short text for the model. Some clients
 * show the model only the one and some only the other, so each tells the whole story.
 */
json_t *answer_with_result(enum tool tool, struct result *result);

/* For a call that was not carried out, in words from which the model can put it right. */
json_t *answer_with_refusal(const struct error *why);
