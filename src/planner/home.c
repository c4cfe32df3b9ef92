/* The sandbox's own home. */
#include "base/path.h"
#include "planner/steps.h"

/* plan_system has put a tmpfs on /home, and one on the home itself if it lies elsewhere. */
bool plan_home(struct planner *planner)
{
    (void)planner;
    return true;
}

bool plan_prepare(const struct plan *plan, struct arena *arena, struct error *error)
{
    (void)plan, (void)arena, (void)error;
    return true;
}
