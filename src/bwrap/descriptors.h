/* The descriptors that flags name. Each serves one flag, and does not reach the command. */
#pragma once

#include "base/arena.h"

/* The descriptor with the number `word`, or -1. `what` it is for goes into the error. */
int descriptor_claim(const char *word, const char *what, struct error *error);

/* Claims it and reads it to the end. NULL on failure. */
const char *descriptor_read(struct arena *arena, const char *word, const char *what, size_t *size,
                            struct error *error);

/* Closes those that were meant for the command, so that its peers see when it closes its own. */
void descriptors_let_go(struct arena *arena);
