/* Init: builds the sandbox from the inside, then stays as its PID 1. */
#pragma once

#include "sandbox/sandbox.h"

/* Where init is from its birth on. It moves itself to the others. */
struct birth {
    bool in_cgroup, in_network;
};

_Noreturn void init_main(const struct launch *launch, int channel, struct birth birth,
                         struct arena *arena);
