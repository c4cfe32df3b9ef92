/* The parts of the network's plan that come from the caller's own settings. */
#pragma once

#include "planner/steps.h"
#include "proxy/policy.h"

/* Passes on each variable that names a bundle, such as SSL_CERT_FILE. */
bool plan_certificates(struct planner *planner);

/* Makes one bundle readable inside, and sets `variable` to it. */
bool pass_bundle(struct planner *planner, const char *variable, const char *path,
                 const char *origin);

/* Adds a rule for each index, and tells the package managers inside to use it. */
bool plan_mirrors(struct planner *planner, struct network_plan *network);

/* Once the plan's network is settled. */
bool plan_ssh(struct planner *planner);
