/* What `hutch doctor` runs, inside a sandbox and as a control, to try each wall. */
#pragma once

#include "base/arena.h"

/* A probe's exit code. Every probe is harmless when it gets through. */
enum { PROBE_THROUGH = 0, PROBE_STOPPED = 10 };

enum { PROBE_MEBIBYTES = 128, PROBE_FORKS = 16 };

/* The hidden command `hutch probe NAME [ARG]`. */
int command_probe(struct arena *arena, char *const *words);
