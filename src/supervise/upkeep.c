/*
 * What is done about the workspace around each job, one step at a time and without waiting:
 *
 *     before    look at the guards ─► plan ─► renew the guards ─► copy hard links
 *     after     review, and plan again if that found something
 *
 * A review that is due goes first, since a plan takes whatever it finds for the user's own.
 */
#include "supervise/steps.h"
#include "workspace/secrets/written.h"

bool may_block(const struct supervisor *supervisor)
{
    const struct box *box = &supervisor->box;
    return supervisor->has_stopped ||
           (supervisor->is_lasting ? box->state != BOX_STANDING || !box->is_busy
                                   : !supervisor->shares_loop);
}

bool box_is_occupied(const struct box *box)
{
    return box->chore.work || box->guards.helper.pid;
}

static void refuse(struct supervisor *supervisor, struct job *job, const struct error *error)
{
    hand_over_notes(supervisor, &job->result);
    job_fail(NULL, job, error);
    job_finish(&supervisor->box, job);
}

/* The job that the step was taken for may have been cancelled meanwhile. */
static void check_failed(struct supervisor *supervisor, enum check next, struct error *error)
{
    struct job *job = first_waiting(supervisor);
    fail_within(error, "cannot check the guards");
    if (job && job->check == next && supervisor->box.state == BOX_STANDING)
        refuse(supervisor, job, error);
}

/* Before a job. */

static bool plan_for_job(struct chore *chore, struct supervisor *supervisor)
{
    const struct job *job = first_waiting(supervisor);
    return job && replan(&supervisor->box, &job->own_outputs, chore);
}

static bool look_at_guards(struct box *box, struct result *notes, struct error *error)
{
    lapses_look(box);
    /* The job's process confines itself on another cpu during the steps that follow. */
    return (!box->unlinking.helper.pid || hard_links_finish(&box->unlinking, notes, error)) &&
           box_fork_spare(box, error);
}

/* The search may take long, so if there is one the checks begin again after it. */
static bool copy_hard_links(struct box *box, struct job *job, struct error *error)
{
    if (!job->has_waited_for_links && !hard_links_start(&box->unlinking, box->newest, error))
        return false;
    job->has_waited_for_links = true;
    job->check = box->unlinking.helper.pid ? CHECK_LOOK : CHECK_NOTHING;
    return true;
}

void advance_waiting_job(struct supervisor *supervisor, struct job *job)
{
    struct box *box = &supervisor->box;
    struct error error;
    bool is_well = true;
    switch (job->check++) {
    case CHECK_LOOK:
        is_well = look_at_guards(box, notes_of(supervisor), &error);
        break;
    case CHECK_PLAN:
        lapses_report(&box->lapses, notes_of(supervisor));
        chore_begin(&box->chore, plan_for_job, supervisor, may_block(supervisor));
        break;
    case CHECK_GUARDS:
        if (!prepare_renew(box->prepared, box->newest, &error) ||
            !guards_renew(&box->guards, &box->sandbox, box->newest, &error))
            check_failed(supervisor, CHECK_LINKS, &error);
        break;
    case CHECK_LINKS:
        is_well = copy_hard_links(box, job, &error);
        break;
    case CHECK_NOTHING:
        hand_over_notes(supervisor, &job->result);
        is_well = box_fork_spare(box, &error) && job_start(box, job, &error);
        break;
    }
    if (!is_well)
        refuse(supervisor, job, &error);
}

/* After a job, or after a sandbox that had only background processes. */

static bool review(struct chore *chore, struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    const struct job *job = box->in_review;
    if (job && !job->ending.error && box->plan.spec) {
        chore->result.duration = clock_now() - job->began;
        remember_written_secrets(box->newest, &job->setup.argv, job->wrote_blocks, &chore->result);
    }
    size_t notes = chore->result.notes.count;
    review_job(&box->review, &chore->result);
    /* A later job must not report the same. If this fails, that job plans again and says why. */
    return chore->result.notes.count == notes || box->state != BOX_STANDING ||
           replan(box, &(string_list){0}, chore);
}

static bool begin_review(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct job *job = supervisor->jobs;
    while (job && job->review != REVIEW_DUE)
        job = job->next;
    bool is_over = box->state == BOX_IN_REVIEW;
    if (is_over ? !job && !box->is_busy : !job || box->state != BOX_STANDING)
        return false;
    box->in_review = job;
    box->is_busy &= !is_over;
    chore_begin(&box->chore, review, supervisor, may_block(supervisor));
    return true;
}

/* A job that ended with its sandbox waits for the sandbox's last notes too. */
static void end_review(struct supervisor *supervisor, struct job *job)
{
    struct box *box = &supervisor->box;
    job->review = REVIEW_DONE;
    if (box->state != BOX_STANDING)
        return;
    lapses_report(&box->lapses, &job->result);
    /* Nobody reads the result of a job that was cancelled. */
    if (job->ending.cancelled_by)
        result_add_notes(notes_of(supervisor), &job->result.notes);
    job_let_go(job);
}

/* Outcomes. */

static void take_outcome(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct chore *chore = &box->chore;
    struct job *reviewed = box->in_review, *waiting = first_waiting(supervisor);
    result_add_notes(reviewed && box->state == BOX_STANDING ? &reviewed->result
                                                            : notes_of(supervisor),
                     &chore->result.notes);
    if (chore->plan) {
        arena_free(&box->newest_arena);
        box->newest_arena = arena_take(&chore->arena);
        box->newest = chore->plan;
        box->review = chore->review;
    }
    if (reviewed && chore->plan && waiting)
        waiting->check = CHECK_LOOK; /* that plan does not guard this job's own outputs */
    if (reviewed)
        end_review(supervisor, reviewed);
    else if (!chore->succeeded)
        check_failed(supervisor, CHECK_GUARDS, &chore->error);
    box->in_review = NULL;
    chore_clear(chore);
}

/* A renewal comes first, because it uses the plan that a chore may replace. */
void tend_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct error error;
    if (!box->has_stood)
        return;
    if (box->guards.helper.pid) {
        if (!supervisor->has_stopped && !helper_has_ended(&box->guards.helper))
            return;
        bool is_renewed = guards_finish(&box->guards, &error);
        if (box->lapses.is_mending)
            lapses_mended(box, is_renewed ? NULL : &error);
        else if (!is_renewed)
            check_failed(supervisor, CHECK_LINKS, &error);
    }
    while ((box->chore.work || begin_review(supervisor)) &&
           chore_is_done(&box->chore, supervisor->has_stopped))
        take_outcome(supervisor);
}
