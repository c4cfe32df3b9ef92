#include "store/prepare.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "store/draft/run.h"
#include "store/parts.h"

/* The home comes last, because it gets a mount point only for what exists by then. */
enum step { STEP_OWN_FOLDERS, STEP_DRAFT, STEP_DOWNLOADS, STEP_HOME, STEP_COUNT };

struct prepared {
    const struct plan *plan;
    struct arena *arena;
    enum step step;
    struct draft_run *draft; /* NULL without --draft or --discard */
    struct downloads downloads;
};

struct prepared *prepare_begin(const struct plan *plan, struct arena *arena)
{
    struct prepared *prepared = arena_alloc(arena, sizeof *prepared);
    *prepared = (struct prepared){plan, arena, .downloads.lock = -1};
    if (plan->spec->draft || plan->spec->discard)
        prepared->draft = draft_run_new(plan, arena);
    return prepared;
}

static bool make_own_folders(const struct plan *plan, struct error *error)
{
    each (folder, &plan->own_folders)
        if (!make_directories(AT_FDCWD, *folder, 0700))
            return fail_errno(error, "create %s, to keep it from the command", *folder);
    return true;
}

static enum progress take_step(struct prepared *prepared, struct wait *wait, struct result *result,
                               struct error *error)
{
    const struct plan *plan = prepared->plan;
    switch (prepared->step) {
    case STEP_OWN_FOLDERS:
        return make_own_folders(plan, error) ? PROGRESS_DONE : PROGRESS_FAILED;
    case STEP_DRAFT:
        return prepared->draft ? draft_run_advance(prepared->draft, wait, result, error)
                               : PROGRESS_DONE;
    case STEP_HOME:
        return home_prepare(plan, prepared->arena, error) ? PROGRESS_DONE : PROGRESS_FAILED;
    case STEP_DOWNLOADS:
        return downloads_prepare(&prepared->downloads, plan, wait, error);
    case STEP_COUNT:
        break;
    }
    return PROGRESS_DONE;
}

enum progress prepare_advance(struct prepared *prepared, struct wait *wait, struct result *result,
                              struct error *error)
{
    for (; prepared->step < STEP_COUNT; prepared->step++) {
        enum progress progress = take_step(prepared, wait, result, error);
        if (progress != PROGRESS_DONE)
            return progress;
    }
    return PROGRESS_DONE;
}

void prepare_tidy(struct prepared *prepared)
{
    if (prepared->draft)
        draft_run_tidy(prepared->draft);
}

bool prepare_renew(struct prepared *prepared, const struct plan *newer, struct error *error)
{
    return !prepared->draft || draft_run_record_hidden(prepared->draft, newer, error);
}

void prepare_job_ended(struct prepared *prepared)
{
    if (prepared->draft)
        draft_run_job_ended(prepared->draft);
}

void prepare_release(struct prepared *prepared, struct result *result)
{
    if (!prepared)
        return;
    if (prepared->draft)
        draft_run_end(prepared->draft, result);
    prepared->draft = NULL;
    fd_close(&prepared->downloads.lock);
}
