/* --if-inside run: where no sandbox can be built, the command runs within the one around hutch. */
#pragma once

#include "spec/invocation.h"
#include "spec/result.h"

/* Whether this is a hutch sandbox that allows no nesting. No variable can make it seem so. */
bool is_inside_without_nesting(void);

/* If there is no result to write and no deadline to hold, hutch becomes the command. */
bool run_as_is(const struct invocation *invocation, struct result *result, struct error *error);
