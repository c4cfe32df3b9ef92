/* A call's process, from its fork by init to its exec. */
#pragma once

#include "sandbox/session.h"

_Noreturn void call_become(const struct launch *launch, const int fds[PREPARE_FDS],
                           struct arena *arena);
