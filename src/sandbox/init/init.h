/* Init: builds the sandbox from the inside, then stays as its PID 1. */
#pragma once

#include "sandbox/sandbox.h"

_Noreturn void init_main(const struct launch *launch, int channel, bool born_in_cgroup,
                         struct arena *arena);
