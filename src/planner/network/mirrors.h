/* --mirrors: the package indexes that the caller has configured, without their credentials. */
#pragma once

#include "planner/steps.h"
#include "proxy/policy.h"

/* Adds a rule for each index, and tells pip and npm inside to use it. */
bool plan_mirrors(struct planner *planner, struct network_plan *network);
