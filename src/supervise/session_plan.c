/* The workspace changes under a sandbox that lasts, so each call gets a plan of its own. */
#include "planner/planner.h"
#include "store/draft/draft.h"
#include "supervise/session_parts.h"
#include "workspace/secrets/secrets.h"

enum { MAX_ATTEMPTS = 8 };

/*
 * A plan takes whatever it finds for the user's own. So if a command may have been at work, the old
 * plan reviews the workspace after the new one is made, and the new one counts only if that found
 * nothing more.
 */
static bool replan(struct tenure *tenure, struct result *result, struct error *error)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        scoped_arena arena = {0};
        struct plan plan;
        bool made = plan_make(&plan, tenure->plan.spec, tenure->plan.context, &arena, error);
        size_t notes = result->notes.count;
        if (!tenure->quiet)
            plan_review(&tenure->plan, result);
        if (result->notes.count != notes || notes >= MAX_NOTES)
            continue;
        if (made) {
            struct arena old = tenure->plan_arena;
            tenure->plan_arena = arena;
            arena = old;
            tenure->plan = plan;
            remember_secrets(&plan); /* plan_review tries again, and reports a failure */
            tenure->box.plan.hidden = plan.hidden; /* which a failed call's result names */
        }
        return made;
    }
    return fail(error, "files that git would act on keep appearing in the workspace");
}

bool renew_plan(struct tenure *tenure, struct result *result, struct error *error)
{
    if (replan(tenure, result, error) &&
        draft_note_hidden(tenure->box.draft, &tenure->plan, error) &&
        guards_renew(&tenure->guards, &tenure->box.sandbox, &tenure->plan, error))
        return true;
    return fail_within(error, "cannot check the guards");
}

void review_plan(struct tenure *tenure, struct result *result)
{
    size_t notes = result->notes.count;
    plan_review(&tenure->plan, result);

    /* So that later calls do not report the same again. If it fails, the next call says why. */
    struct error unheard;
    if (result->notes.count != notes)
        replan(tenure, result, &unheard);
}
