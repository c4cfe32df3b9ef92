/* The workspace changes under a lasting sandbox, so each job gets a plan of its own. */
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "planner/planner.h"
#include "supervise/steps.h"

enum { MAX_ATTEMPTS = 8 };

struct source {
    const char *path;
    dev_t device;
    ino_t inode;
};

static void note_source(struct box *box, const char *path, bool counts_if_absent)
{
    struct stat status = {0};
    if (stat(path, &status) == 0 || counts_if_absent)
        *list_push(box->arena, &box->sources) = (struct source){path, status.st_dev, status.st_ino};
}

/* What lies in the workspace and is shown at its own place needs no mount, but for a socket. */
void note_sources(struct box *box)
{
    const struct plan *plan = &box->plan;
    if (plan->workspace)
        note_source(box, plan->workspace, false);
    if (plan->git && plan->git->packed_refs)
        note_source(box, plan->git->packed_refs, true);
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->rule &&
            (mount->flags & MOUNT_SOCKET || mount->rule->dest || !plan->workspace ||
             !path_within(mount->source, plan->workspace)))
            note_source(box, mount->source, false);
}

/* One that is simply gone may come back. Meanwhile no job can be planned, and each is told why. */
const char *replaced_source(const struct box *box)
{
    struct stat now;
    each (source, &box->sources)
        if (stat(source->path, &now) == 0 &&
            (now.st_dev != source->device || now.st_ino != source->inode))
            return source->path;
    return NULL;
}

/* Between jobs nothing says who wrote a new file, so it is hidden only when the next one starts. */
static void note_new_secrets(const struct plan *old, const struct plan *new, struct result *result)
{
    scoped_arena scratch = {0};
    struct table known = {0};
    string_list paths = {0};
    each (path, &old->hidden)
        table_add(&scratch, &known, *path);
    each (path, &new->hidden)
        if (!table_get(&known, *path))
            *list_push(&scratch, &paths) = *path;
    if (paths.count)
        result_note(result, "%s%s appeared while processes ran inside, and was readable until now.",
                    paths.items[0],
                    paths.count > 1 ? arena_printf(&scratch, ", like %zu more,", paths.count - 1)
                                    : "");
}

/*
 * A plan takes whatever it finds for the user's own. So if a command may have been at work, the old
 * plan reviews the workspace after the new one is made, and the new one counts only if that found
 * nothing more.
 */
bool replan(struct box *box, const string_list *own_outputs, bool needs_review, struct chore *chore)
{
    struct arena *arena = &chore->arena;
    struct result *result = &chore->result;
    struct context *context = arena_alloc(arena, sizeof *context);
    *context = *box->plan.context;
    context->built = &box->plan;
    if (own_outputs->count)
        context->own_outputs = list_copy(arena, own_outputs);

    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct plan *plan = arena_alloc(arena, sizeof *plan);
        bool made = plan_make(plan, box->plan.spec, context, arena, &chore->error);
        size_t notes = result->notes.count;
        if (needs_review)
            review_job(&box->review, result);
        if (result->notes.count != notes || notes >= MAX_NOTES)
            continue;
        if (made) {
            if (box->is_busy)
                note_new_secrets(box->newest, plan, result);
            chore->plan = plan;
            chore->review = review_begin(plan);
        }
        return made;
    }
    return fail(&chore->error, "files that git would act on keep appearing in the workspace");
}
