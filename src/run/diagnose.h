/* Why this host will not build a sandbox, and what mends it. */
#pragma once

#include "base/error.h"

/* For a sandbox that failed to start: adds the host's cause and its fix, if one is recognised. */
void diagnose(struct error *error);
