#include "planner/steps.h"

bool plan_git(struct planner *planner)
{
    (void)planner;
    return true;
}
