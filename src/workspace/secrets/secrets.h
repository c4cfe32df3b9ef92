#pragma once

#include "plan/plan.h"

/*
 * Stores what the plan hides, and what its search learnt, if that is news. It belongs before the
 * command starts. False, with errno set, only if the list of hidden files was lost.
 */
bool remember_secrets(const struct plan *plan);
