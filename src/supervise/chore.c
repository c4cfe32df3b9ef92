#include "supervise/chore.h"

#include "base/clock.h"
#include "spec/units.h"

static void work_here(struct chore *chore)
{
    chore->result = (struct result){&chore->arena};
    chore->succeeded = chore->work(chore, chore->supervisor);
}

static bool work_in_helper(void *data, struct error *error)
{
    struct chore *chore = data;
    work_here(chore);
    return arena_is_shared(&chore->arena) || fail(error, "its memory is used up");
}

/* A wall depends on the work, so it is done in place whenever a helper cannot do it. */
static void do_without_helper(struct chore *chore)
{
    arena_free(&chore->arena);
    *chore = (struct chore){.work = chore->work, chore->supervisor};
    work_here(chore);
}

void chore_begin(struct chore *chore, chore_work *work, struct supervisor *supervisor,
                 bool in_place)
{
    *chore = (struct chore){.work = work, supervisor};
    struct helper_task task = {"a look at the workspace", work_in_helper, chore,
                               offsetof(struct chore, arena), .keeps_environment = true};
    task.deadline = clock_now() + 600 * SECOND;
    struct error ignored;
    if (in_place || !arena_share(&chore->arena, GIB) ||
        !helper_start(&chore->helper, &task, &ignored))
        do_without_helper(chore);
    else
        arena_share_no_further(&chore->arena);
}

bool chore_is_done(struct chore *chore, bool may_wait)
{
    struct error error;
    if (!chore->helper.pid)
        return true;
    if (!may_wait && !helper_has_ended(&chore->helper))
        return false;
    if (helper_wait(&chore->helper, &error)) {
        arena_unshare(&chore->arena);
        return true;
    }
    do_without_helper(chore);
    result_note(
        &chore->result,
        "A step was done twice, because %s. If that had set a file aside, no note names it.",
        error.text);
    return true;
}

void chore_clear(struct chore *chore)
{
    helper_stop(&chore->helper);
    arena_free(&chore->arena);
    chore->work = NULL;
}
