#include "planner/planner.h"

void plan_review(const struct plan *plan, struct result *result)
{
    (void)plan, (void)result;
}
