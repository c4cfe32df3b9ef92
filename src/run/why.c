#include "run/why.h"

struct why *why_open(const struct plan *plan, struct arena *arena)
{
    (void)plan, (void)arena;
    return NULL;
}
void why_observe(struct why *why, const struct sandbox *sandbox, int referrals,
                 const struct seccomp_notif *call)
{
    (void)why, (void)sandbox, (void)referrals, (void)call;
}
void why_report(struct why *why, struct result *result)
{
    (void)why, (void)result;
}
