/* The two ends of a box's life: how it comes to stand, and what follows its end. */
#include <signal.h>

#include "base/clock.h"
#include "base/minmax.h"
#include "base/text.h"
#include "planner/planner.h"
#include "report/diagnosis/diagnose.h"
#include "runsc/runsc.h"
#include "supervise/gateway.h"
#include "supervise/keeper.h"
#include "supervise/ports.h"
#include "supervise/steps.h"
#include "workspace/secrets/confirm.h"

enum { MAX_REPLANS = 8 };

struct result *notes_of(struct supervisor *supervisor)
{
    supervisor->notes.arena = &supervisor->notes_arena;
    return supervisor->is_lasting ? &supervisor->notes : &supervisor->jobs->result;
}

void hand_over_notes(struct supervisor *supervisor, struct result *result)
{
    result_add_notes(result, &supervisor->notes.notes);
    result_add_key_uses(result, &supervisor->notes);
    arena_free(&supervisor->notes_arena);
    supervisor->notes = (struct result){0};
}

void say_notes_so_far(struct supervisor *supervisor)
{
    struct result *result = notes_of(supervisor);
    if (supervisor->context->shows_progress && !supervisor->is_lasting)
        while (result->notes_said < result->notes.count)
            say("%s", result->notes.items[result->notes_said++]);
}

/* A draft acts on its plan before there is a sandbox, so that plan must be right from the start. */
static bool make_plan(const struct supervisor *supervisor, struct plan *plan, struct arena *arena,
                      struct error *error)
{
    const struct spec *spec = supervisor->spec;
    struct context context = *supervisor->context;
    context.may_assume = supervisor->is_alone && !supervisor->is_lasting && !supervisor->replans &&
                         !spec->draft && !spec->discard;
    bool made = plan_make(plan, spec, &context, arena, error);
    plan->context = supervisor->context;
    /* A sandbox that lasts may well be started before its services. */
    return made &&
           services_check(plan, spec, arena, &plan->notes, supervisor->is_lasting ? NULL : error);
}

static bool plan_as_chore(struct chore *chore, struct supervisor *supervisor)
{
    chore->plan = arena_alloc(&chore->arena, sizeof *chore->plan);
    return make_plan(supervisor, chore->plan, &chore->arena, &chore->error);
}

static void follow_plan(struct supervisor *supervisor, bool is_made, const struct error *error)
{
    struct box *box = &supervisor->box;
    if (!is_made) {
        box_fail(box, error);
        return;
    }
    /* A plan's notes tell how the command will fare, so a person gets them before it starts. */
    result_add_notes(notes_of(supervisor), &box->plan.notes);
    say_notes_so_far(supervisor);
    ports_recall(supervisor);
    box->prepared = prepare_begin(&box->plan, box->arena);
    prepare_box(supervisor);
}

void begin_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    memset(box, 0, sizeof *box);
    box->state = BOX_PLANNING;
    box->arena = supervisor->is_lasting ? &box->own_arena : supervisor->jobs->result.arena;
    box->sandbox = sandbox_empty();
    box->newest = &box->plan;
    if (supervisor->is_alone && !supervisor->given)
        sandbox_begin(&box->sandbox, supervisor->spec->net != NET_HOST, box->arena);

    struct error error;
    if (supervisor->given) {
        box->plan = *supervisor->given;
        prepare_box(supervisor);
    } else if (may_block(supervisor)) {
        follow_plan(supervisor, make_plan(supervisor, &box->plan, box->arena, &error), &error);
    } else {
        chore_begin(&box->chore, plan_as_chore, supervisor, false);
    }
}

void await_plan(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct chore *chore = &box->chore;
    if (!chore_is_done(chore, false))
        return;
    box->plan = *chore->plan;
    arena_merge(box->arena, &chore->arena);
    chore_clear(chore);
    follow_plan(supervisor, chore->succeeded, &chore->error);
}

static bool launch_only_job(struct supervisor *supervisor, struct error *error)
{
    struct box *box = &supervisor->box;
    struct job *job = supervisor->jobs;
    box->launch.only_job = &job->setup;
    box->launch.lingers = job->wants_evidence;
    box->launch.held |= supervisor->is_held || job->runs_nothing;
    if (supervisor->is_held && supervisor->withheld_fd >= 0)
        *list_push(box->arena, &box->launch.withheld) = supervisor->withheld_fd;
    if (!job_open(box, job, box_take_slot(box), error))
        return false;
    box->launch.deadline = job->deadline;
    /* A proxy would inherit the one cpu, and a limit on cpus picks its own. */
    if (supervisor->may_pin && !box->gateway && sandbox_has_init(&box->plan) &&
        limits_mechanism(box->limits, LIMIT_CPUS) != BY_AFFINITY)
        cpus_pin(&box->launch.cpus);
    return true;
}

/* While init builds. If the plan turns out to be wrong, its job waits for another sandbox. */
static void confirm_plan(struct supervisor *supervisor, bool stays_held)
{
    struct box *box = &supervisor->box;
    cpus_move_aside(&box->launch.cpus, 0);
    cpus_unpin(&box->launch.cpus);
    if (!confirm_search(&box->plan)) {
        supervisor->replans++;
        box->is_outdated = true;
        box_end(box);
    } else if (!stays_held) {
        sandbox_ask(&box->sandbox, (struct request){REQUEST_RELEASE}, -1);
    }
}

static bool start_init(struct supervisor *supervisor, struct error *error)
{
    struct box *box = &supervisor->box;
    if (supervisor->is_lasting)
        note_sources(box);
    if (box->prepared)
        box->review = review_begin(&box->plan);
    if (!box_equip(box, error) || (!supervisor->is_lasting && !launch_only_job(supervisor, error)))
        return false;
    if (box->gateway)
        box->gateway->questions = supervisor->questions;
    bool is_held = box->launch.held, is_assumed = search_needs_confirming(&box->plan);
    box->launch.held |= is_assumed;
    box->state = BOX_BUILDING;
    if (!sandbox_start(&box->sandbox, &box->launch, box->arena, error)) {
        box->needs_diagnosis = true;
        return false;
    }
    runsc_let_go(&box->launch);
    if (box->prepared)
        prepare_tidy(box->prepared);
    if (is_assumed)
        confirm_plan(supervisor, is_held);
    return true;
}

static enum progress advance(struct box *box, struct result *notes, struct error *error)
{
    struct unlinking *unlinking = &box->unlinking;
    if (!unlinking->plan && !hard_links_start(unlinking, &box->plan, error))
        return PROGRESS_FAILED;
    if (unlinking->helper.pid && !helper_has_ended(&unlinking->helper)) {
        box->wait = (struct wait){unlinking->helper.fd, NEVER};
        return PROGRESS_WAITING;
    }
    if (unlinking->helper.pid && !hard_links_finish(unlinking, notes, error))
        return PROGRESS_FAILED;
    enum progress progress =
        box->keeper ? PROGRESS_DONE : prepare_advance(box->prepared, &box->wait, notes, error);
    return progress == PROGRESS_DONE ? keeper_prepare(box, error) : progress;
}

void prepare_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct error error;
    box->state = BOX_PREPARING;
    switch (box->prepared ? advance(box, notes_of(supervisor), &error) : PROGRESS_DONE) {
    case PROGRESS_WAITING:
        return;
    case PROGRESS_DONE:
        if (start_init(supervisor, &error))
            return;
        break;
    case PROGRESS_REPLAN:
        if (++supervisor->replans <= MAX_REPLANS) {
            box_end(box);
            return;
        }
        fail(&error, "other runs keep changing what hutch stores for this workspace; try again");
        break;
    case PROGRESS_FAILED:
        break;
    }
    box_fail(box, &error);
}

/* True if a draft's overlay was at fault, and a copy of the workspace is worth a try. */
static bool fall_back_to_copy(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    const struct spec *spec = supervisor->spec;
    const struct mount *mount = box->failed_mount;
    if (!spec || !(spec->draft || spec->discard) || !mount || mount->kind != MOUNT_OVERLAY ||
        !same(mount->dest, box->plan.workspace_dest) || spec->draft_by == DRAFT_COPY)
        return false;
    if (spec->draft_by == DRAFT_OVERLAY)
        return fail_hint(&box->error, "--draft-by copy needs no overlay");

    result_note(notes_of(supervisor),
                "The draft is a copy of the workspace, because an overlay failed: %s.",
                box->error.text);
    supervisor->by_copy = *spec;
    supervisor->by_copy.draft_by = DRAFT_COPY;
    supervisor->spec = &supervisor->by_copy;
    return true;
}

/* For a box that never stood. Jobs that are left waiting get another one. */
static void fail_waiting_jobs(struct supervisor *supervisor, bool was_started)
{
    struct box *box = &supervisor->box;
    if (was_started && !box->has_failed) {
        box->has_failed = true;
        fail(&box->error, limits_usage(box->limits).out_of_memory
                              ? "the sandbox ran out of memory as it was built; raise --memory"
                              : "the sandbox was killed as it was built");
    }
    bool gives_up = box->has_failed && !fall_back_to_copy(supervisor);
    if (gives_up && box->needs_diagnosis && box->plan.spec)
        diagnose(&box->error, box->plan.caller.env);

    chore_clear(&box->chore);
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        job->slot = NULL;
        if (job->state != JOB_WAITING)
            continue;
        job->ending.expired = job->deadline && clock_now() >= job->deadline;
        job->ending.failed_mount = box->failed_mount;
        bool is_over = job->ending.cancelled_by || (job->ending.expired && !box->needs_diagnosis);
        if (gives_up && !is_over)
            job_fail(NULL, job, &box->error);
        if (gives_up || is_over)
            job_cut_short(box, job);
    }
}

static const char *what_is_lost(const struct spec *spec)
{
    if (spec->discard || spec->no_workspace)
        return "Its background processes and all files written in it are gone.";
    if (spec->home == HOME_KEEP)
        return "Its background processes and the files in /tmp are gone; the workspace and the "
               "home are kept.";
    return "Its background processes and the files in /tmp and the home are gone; the workspace is "
           "kept.";
}

/* An only job is charged for all that its sandbox took, and any other for its own command. */
static void charge(const struct box *box, struct result *result, const struct limit_usage *usage,
                   const struct rusage *of_init)
{
    result->peak_memory = usage->peak_memory;
    if (!box->launch.only_job)
        return;
    result->cpu_seconds = MAX(usage->cpu_seconds, cpu_seconds_of(of_init) + result->cpu_seconds);
    if (!usage->peak_memory || limits_mechanism(box->limits, LIMIT_MEMORY) == BY_WATCH)
        result->peak_memory = MAX(usage->peak_memory, (uint64_t)of_init->ru_maxrss * 1024);
}

static void conclude_running_jobs(struct supervisor *supervisor, int status,
                                  const struct rusage *of_init)
{
    struct box *box = &supervisor->box;
    struct limit_usage usage = limits_usage(box->limits);
    if (supervisor->is_lasting && box->cause && !supervisor->is_closed)
        result_note(notes_of(supervisor),
                    "The sandbox ended because %s, and a new one takes its place. %s",
                    usage.out_of_memory     ? "it ran out of memory"
                    : disk_ends(usage.disk) ? "it took too much of the disk"
                                            : box->cause,
                    what_is_lost(supervisor->spec));
    else if (box->lapses.has_failed)
        result_note(notes_of(supervisor), "The sandbox was ended because %s.", box->cause);
    lapses_report(&box->lapses, notes_of(supervisor));

    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->state != JOB_RUNNING)
            continue;
        if (!job->has_ended)
            job->ending.wait_status = sandbox_has_init(&box->plan) ? SIGKILL : status;
        charge(box, &job->result, &usage, of_init);
        job_conclude(box, job, &usage);
    }
}

/* The jobs that ended with a lasting sandbox get its last notes. If none did, the next job will. */
static void pass_last_notes(struct supervisor *supervisor)
{
    struct job *reader = NULL;
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->state == JOB_WAITING)
            continue;
        result_add_notes(&job->result, &supervisor->notes.notes);
        reader = job->ending.cancelled_by ? reader : job;
    }
    if (reader)
        hand_over_notes(supervisor, &reader->result);
}

void reap_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct rusage of_init = {0};
    bool was_started = box->sandbox.pid > 0;
    int status = sandbox_wait(&box->sandbox, &of_init);
    if (box->has_stood)
        conclude_running_jobs(supervisor, status, &of_init);
    else
        fail_waiting_jobs(supervisor, was_started && !supervisor->is_closed && !box->is_outdated);
    box->state = BOX_IN_REVIEW;
}

void remove_box(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    box_release(box, notes_of(supervisor));
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        job->check = CHECK_LOOK;
        job_let_go(job);
    }
    if (!supervisor->is_lasting)
        return;

    pass_last_notes(supervisor);
    if (!supervisor->jobs || supervisor->jobs->state != JOB_WAITING)
        supervisor->replans = 0;
    arena_free(&box->newest_arena);
    arena_free(&box->own_arena);
}
