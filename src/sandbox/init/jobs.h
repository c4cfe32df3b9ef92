/* What init does while the command runs: reap, pass signals on, and hold the deadline. */
#pragma once

#include "sandbox/sandbox.h"

/* Lets the command through `gate`, and returns when init is to exit. */
void reaper_main(const struct launch *launch, int channel, pid_t command, int gate, int tty);
