#include "workspace/review.h"

#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "workspace/check.h"

struct review review_begin(const struct plan *plan)
{
    /* If this fails, the next run searches as this one did. */
    const struct memory_update *update = plan->git ? &plan->git->memory : NULL;
    if (update && update->bytes)
        memory_store(update->file, update->bytes, update->size);
    return (struct review){plan};
}

static void check_movable(const struct plan *plan, struct result *result)
{
    const char *named = NULL;
    each (guard, &plan->movable)
        if (guard->identity && !(named && path_within(guard->path, named)) &&
            file_identity(guard->path) != guard->identity)
            result_note(result,
                        "%s was moved or replaced during the run. Under --nesting the command can "
                        "do that, so check it before you use it outside.",
                        text_quote(result->arena, named = guard->path));
}

void review_job(struct review *review, struct result *result)
{
    const struct plan *plan = review->plan;
    if (plan)
        check_movable(plan, result);
    if (!plan || !plan->git)
        return;
    scoped_arena scratch = {0};
    struct check check = {plan, result, &scratch};
    check_git(&check);
    check_path_folders(&check);
    check_guarded_names(&check);
    check_autoruns(&check);
}
