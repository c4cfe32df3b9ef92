#include "draft/draft.h"

struct draft *draft_open(struct plan *plan, struct arena *arena, struct result *result,
                         struct error *error)
{
    (void)plan, (void)arena, (void)result;
    fail(error, "this build has no drafts");
    return NULL;
}
bool draft_fall_back(struct draft *draft, struct plan *plan, struct result *result,
                     struct error *error)
{
    (void)draft, (void)plan, (void)result, (void)error;
    return false;
}
void draft_call_begins(struct draft *draft)
{
    (void)draft;
}
void draft_call_ended(struct draft *draft, struct result *result)
{
    (void)draft, (void)result;
}
void draft_close(struct draft *draft, struct result *result)
{
    (void)draft, (void)result;
}
