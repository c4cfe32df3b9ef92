#include "planner/steps.h"

bool plan_network(struct planner *planner)
{
    (void)planner;
    return true;
}
