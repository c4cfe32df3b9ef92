#include "workspace/review.h"

#include "workspace/check.h"

struct review review_begin(const struct plan *plan)
{
    /* If this fails, the next run searches as this one did. */
    const struct memory_update *update = plan->git ? &plan->git->memory : NULL;
    if (update && update->bytes)
        memory_store(update->file, update->bytes, update->size);
    return (struct review){plan};
}

void review_job(struct review *review, struct result *result)
{
    const struct plan *plan = review->plan;
    if (!plan || !plan->git)
        return;
    scoped_arena scratch = {0};
    struct check check = {plan, result, &scratch};
    check_git(&check);
    check_path_folders(&check);
    check_autoruns(&check);
}
