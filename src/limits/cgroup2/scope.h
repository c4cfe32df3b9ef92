/* What `hutch scope` does before it starts its program. */
#pragma once

#include "base/error.h"

/*
 * Moves this process, if need be, to where runs below it can make their cgroups at no cost. False
 * if they will have none.
 */
bool scope_enter(struct error *error);
