#include "planner/steps.h"

bool plan_secrets(struct planner *planner)
{
    (void)planner;
    return true;
}
