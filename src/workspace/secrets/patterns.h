/* --hide: whatever a pattern matches, whether or not git tracks it. */
#pragma once

#include "workspace/secrets/hide.h"

bool hide_by_patterns(struct hider *hider);
