/* The certificate authorities that the caller trusts beyond the system's. */
#pragma once

#include "planner/steps.h"

/* Passes on each variable that names a bundle, such as SSL_CERT_FILE. */
bool plan_certificates(struct planner *planner);

/* Makes one bundle readable inside, and sets `variable` to it. */
bool pass_bundle(struct planner *planner, const char *variable, const char *path,
                 const char *origin);
