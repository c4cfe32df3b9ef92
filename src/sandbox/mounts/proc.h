/* The parts of a fresh /proc that belong to the whole machine. */
#pragma once

#include "plan/plan.h"

/* `proc` is attached already. */
bool guard_proc(int proc, const struct plan *plan, struct arena *arena, struct error *error);
