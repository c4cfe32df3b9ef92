/* The files by which programs inside trust the sandbox's authority, and all that they did before.
 */
#pragma once

#include "plan/keys.h"

/*
 * Both write to the writable side of AUTHORITY_FOLDER. The first does nearly all the work, while
 * the keeper is still making the authority that the second adds.
 */
bool bundles_begin(int folder, const struct keys_plan *keys, struct error *error);
bool bundles_finish(int folder, const char *authority, struct error *error);
