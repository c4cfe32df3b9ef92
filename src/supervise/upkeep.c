/*
 * What is done about the workspace around each job, one step at a time and without waiting:
 *
 *     before    look at the guards ─► plan ─► renew the guards ─► copy hard links
 *     after     review, and plan again if that found something
 *
 * A review that is due goes first, since a plan takes whatever it finds for the user's own. One
 * plan or review serves all the jobs that were waiting for it when it began.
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

/* For the jobs that the newest plan was made for. They may have been cancelled meanwhile. */
static void check_failed(struct supervisor *supervisor, struct error *error)
{
    fail_within(error, "cannot check the guards");
    for (struct job *job = supervisor->jobs; job; job = job->next)
        if (job->state == JOB_WAITING && job->check == CHECK_LINKS &&
            supervisor->box.state == BOX_STANDING)
            refuse(supervisor, job, error);
}

static bool is_review_due(const struct supervisor *supervisor)
{
    const struct job *job = supervisor->jobs;
    while (job && job->review != REVIEW_DUE)
        job = job->next;
    return job;
}

/* Before a job. */

static bool plan_for_job(struct chore *chore, struct supervisor *supervisor)
{
    const struct job *job = first_waiting(supervisor);
    bool needs_review = supervisor->box.is_busy || is_review_due(supervisor);
    return job && replan(&supervisor->box, &job->own_outputs, needs_review, chore);
}

/* A job whose own outputs are to be guarded needs a plan of its own. */
static void begin_plan(struct supervisor *supervisor, struct job *first)
{
    for (struct job *job = first; job && !job->own_outputs.count; job = job->next)
        if (job->state == JOB_WAITING)
            job->check = CHECK_LINKS;
    chore_begin(&supervisor->box.chore, plan_for_job, supervisor, may_block(supervisor));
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
        lapses_look(box);
        /* The job's process confines itself on another cpu during the steps that follow. */
        is_well = box_fork_spare(box, &error);
        break;
    case CHECK_PLAN:
        lapses_report(&box->lapses, notes_of(supervisor));
        begin_plan(supervisor, job);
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
    for (const struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->review != REVIEW_BEGUN || job->ending.error || !box->plan.spec)
            continue;
        chore->result.duration = job->result.duration;
        remember_written_secrets(box->newest, &job->setup.argv, job->began, job->wrote_blocks,
                                 &chore->result);
    }
    size_t notes = chore->result.notes.count;
    review_job(&box->review, &chore->result);
    /* A later job must not report the same. If this fails, that job plans again and says why. */
    return chore->result.notes.count == notes || box->state != BOX_STANDING ||
           replan(box, &(string_list){0}, true, chore);
}

static bool begin_review(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    bool is_over = box->state == BOX_IN_REVIEW, is_due = is_review_due(supervisor);
    if (is_over ? !is_due && !box->is_busy : !is_due || box->state != BOX_STANDING)
        return false;
    for (struct job *job = supervisor->jobs; job; job = job->next)
        if (job->review == REVIEW_DUE)
            job->review = REVIEW_BEGUN;
    box->is_reviewing = true;
    box->is_busy &= !is_over;
    chore_begin(&box->chore, review, supervisor, may_block(supervisor));
    return true;
}

/* A job that ended with its sandbox waits for the sandbox's last notes too. */
static void end_review(struct supervisor *supervisor, struct job *job)
{
    struct box *box = &supervisor->box;
    job->review = REVIEW_DONE;
    if (box->state == BOX_STANDING)
        lapses_report(&box->lapses, &job->result);
    /* Nobody reads the result of a job that was cancelled. */
    if (job->ending.cancelled_by && supervisor->is_lasting)
        result_add_notes(notes_of(supervisor), &job->result.notes);
    if (box->state == BOX_STANDING)
        job_let_go(job);
}

/* Outcomes. */

/* What a chore has found may be the work of any job that has ended meanwhile. */
static void spread_notes(struct supervisor *supervisor, const string_list *notes)
{
    const struct box *box = &supervisor->box;
    if (!box->is_reviewing || box->state != BOX_STANDING)
        result_add_notes(notes_of(supervisor), notes);
    for (struct job *job = supervisor->jobs; job; job = job->next)
        if (job->review == REVIEW_DUE || job->review == REVIEW_BEGUN)
            result_add_notes(&job->result, notes);
}

/* In an empty sandbox a review's plan needs no guards, since the next job will have its own. */
static bool adopt_plan(struct supervisor *supervisor, struct error *error)
{
    struct box *box = &supervisor->box;
    arena_free(&box->newest_arena);
    box->newest_arena = arena_take(&box->chore.arena);
    box->newest = box->chore.plan;
    box->review = box->chore.review;
    /* A review's plan guards no job's own outputs. */
    for (struct job *job = supervisor->jobs; job && box->is_reviewing; job = job->next)
        job->check = CHECK_LOOK;
    return box->state != BOX_STANDING || (box->is_reviewing && !box->is_busy) ||
           (prepare_renew(box->prepared, box->newest, error) &&
            guards_renew(&box->guards, &box->sandbox, box->newest, error));
}

static void take_outcome(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct chore *chore = &box->chore;
    spread_notes(supervisor, &chore->result.notes);
    bool succeeded = chore->plan ? adopt_plan(supervisor, &chore->error) : chore->succeeded;
    for (struct job *job = supervisor->jobs; job; job = job->next)
        if (job->review == REVIEW_BEGUN)
            end_review(supervisor, job);
    if (!succeeded && !box->is_reviewing)
        check_failed(supervisor, &chore->error);
    box->is_reviewing = false;
    chore_clear(chore);
}

static void tend_hard_links(struct supervisor *supervisor)
{
    struct unlinking *unlinking = &supervisor->box.unlinking;
    struct job *job = first_waiting(supervisor);
    struct error error;
    if (unlinking->helper.pid && helper_has_ended(&unlinking->helper) &&
        !hard_links_finish(unlinking, notes_of(supervisor), &error) && job &&
        job->has_waited_for_links)
        refuse(supervisor, job, &error);
}

/* False while a renewal is under way. */
static bool tend_guards(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct error error;
    if (!box->guards.helper.pid)
        return true;
    if (!supervisor->has_stopped && !helper_has_ended(&box->guards.helper))
        return false;
    bool is_renewed = guards_finish(&box->guards, &error);
    if (box->lapses.is_mending)
        lapses_mended(box, is_renewed ? NULL : &error);
    else if (!is_renewed)
        check_failed(supervisor, &error);
    return true;
}

/* A renewal comes before a chore, because it uses the plan that the chore may replace. */
void tend_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    if (box->state == BOX_STANDING)
        tend_hard_links(supervisor);
    while (box->has_stood && tend_guards(supervisor) &&
           (box->chore.work || begin_review(supervisor)) &&
           chore_is_done(&box->chore, supervisor->has_stopped))
        take_outcome(supervisor);
}
