/* The planner's step for git and secrets. It comes after the mounts that it puts guards on. */
#pragma once

#include "plan/builder.h"

bool plan_workspace_guards(struct planner *planner);
