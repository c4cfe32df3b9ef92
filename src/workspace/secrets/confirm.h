/*
 * Checking the folders of a large workspace takes as long as building a sandbox. So a plan may
 * assume that none has changed, and the check is made while its sandbox is built.
 */
#pragma once

#include "plan/plan.h"

/* If this is true, the plan's command must not start before confirm_search has agreed. */
bool search_needs_confirming(const struct plan *plan);

/* False if a search now finds anything else than the plan was made from. */
bool confirm_search(const struct plan *plan);
