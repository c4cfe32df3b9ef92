/* The workspace changes under a lasting sandbox, so each job gets a plan of its own. */
#include "planner/planner.h"
#include "supervise/steps.h"

enum { MAX_ATTEMPTS = 8 };

/*
 * A plan takes whatever it finds for the user's own. So if a command may have been at work, the old
 * plan reviews the workspace after the new one is made, and the new one counts only if that found
 * nothing more.
 */
static bool replan(struct box *box, struct result *result, struct error *error)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        scoped_arena arena = {0};
        struct plan *plan = arena_alloc(&arena, sizeof *plan);
        bool made = plan_make(plan, box->plan.spec, box->plan.context, &arena, error);
        size_t notes = result->notes.count;
        if (box->is_busy)
            review_job(&box->review, result);
        if (result->notes.count != notes || notes >= MAX_NOTES)
            continue;
        if (made) {
            arena_free(&box->newest_arena);
            box->newest_arena = arena_take(&arena);
            box->newest = plan;
            box->review = review_begin(plan);
        }
        return made;
    }
    return fail(error, "files that git would act on keep appearing in the workspace");
}

bool replan_before_job(struct box *box, struct result *result, struct error *error)
{
    if (replan(box, result, error) && hard_links_break(box->newest, result, error) &&
        prepare_renew(box->prepared, box->newest, error) &&
        guards_renew(&box->guards, &box->sandbox, box->newest, error))
        return true;
    return fail_within(error, "cannot check the guards");
}

void replan_after_job(struct box *box, struct result *result)
{
    size_t notes = result->notes.count;
    review_job(&box->review, result);

    /* If this fails, the next job plans again and says why. */
    struct error ignored;
    if (result->notes.count != notes)
        replan(box, result, &ignored);
}
