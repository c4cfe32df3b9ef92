/* What `hutch doctor` runs, inside a sandbox and as a control, to try each wall. */
#pragma once

#include "base/arena.h"

/* The hidden command `hutch probe NAME [ARG]`. */
int command_probe(struct arena *arena, char *const *words);
