#include "planner/steps.h"

bool plan_toolchains(struct planner *planner)
{
    (void)planner;
    return true;
}
