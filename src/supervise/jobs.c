/* The steps of a job's life. */
#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "base/path.h"
#include "report/hints/hints.h"
#include "spec/units.h"
#include "supervise/gateway.h"
#include "supervise/keeper.h"
#include "supervise/steps.h"

/* How long a stalled reader has to take the last output, once the job's time is up. */
static const int64_t reader_grace = SECOND / 2;

/*
 * How long init has to end a job, before the whole sandbox is killed instead. An only job loses
 * nothing by that but its account of cpu time, and a fork bomb may keep init from running at all.
 */
static int64_t patience(const struct job *job, const struct box *box)
{
    return box->launch.only_job == &job->setup ? SECOND / 10 : 5 * SECOND;
}

void job_end_at(struct box *box, struct job *job, int64_t moment)
{
    unsigned slot = (unsigned)(job->slot - box->slots);
    sandbox_ask(&box->sandbox, (struct request){REQUEST_END, slot, moment}, -1);
    job->give_up = MIN(job->give_up, moment + patience(job, box));
}

/* Init has the variables that the sandbox was built with, and no later ones. */
static string_list with_proxy(const struct plan *widened, const struct job *job)
{
    struct arena *arena = job->result.arena;
    string_list env = {0};
    each (variable, &widened->env)
        *list_push(arena, &env) = arena_printf(arena, "%s=%s", variable->name, variable->value);
    each (variable, &job->env)
        *list_push(arena, &env) = *variable;
    return env;
}

bool job_open(struct box *box, struct job *job, struct slot *slot, struct error *error)
{
    const struct plan *plan = &box->plan;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        job->result.limits_by[limit] = limits_mechanism(box->limits, limit);
    if ((job->result.under_runsc = box->launch.runtime) && plan->limits.pids)
        job->result.limits_by[LIMIT_PIDS] = BY_RLIMIT;
    job->result.disk_by =
        plan->limits.disk && plan->limits.disk != DISK_UNGUARDED ? BY_WATCH : BY_NOTHING;
    job->began = clock_now();
    job->deadline = job->timeout_ms ? job->began + (int64_t)job->timeout_ms * MILLISECOND : NEVER;
    job->give_up = job->timeout_ms ? job->deadline + patience(job, box) : NEVER;
    job->before = box->evidence;

    struct job_setup *setup = &job->setup;
    setup->argv = job->argv.count ? job->argv : plan->argv;
    job->env = keeper_screen(box->keeper, job->env, &job->result);
    setup->env = box->widened ? with_proxy(box->widened, job) : job->env;
    setup->inherited = job->inherited;
    if (job->terminal.wanted)
        setup->terminal = job->terminal;
    setup->program = job->program                        ? job->program
                     : !job->argv.count && plan->program ? plan->program
                     : setup->argv.count                 ? setup->argv.items[0]
                                                         : "";
    setup->cwd = job->cwd ? path_join(job->result.arena, plan->cwd, job->cwd) : plan->cwd;
    if (!job->relay.is_open &&
        !relay_open(&job->relay, job->streams, plan, setup, job->result.arena, error))
        return false;
    job->slot = slot;
    slot->job = job;
    return true;
}

void job_connect(struct box *box, struct job *job)
{
    relay_connect(&job->relay);
    job->state = JOB_RUNNING;
    box->is_busy = true;
    if (box->plan.spec)
        lapses_begin(&box->lapses);
}

static void note_company(const struct job *job, struct result *result)
{
    if (job->had_company)
        result_note(result, "Other processes ran in the sandbox meanwhile, and one of them may be "
                            "what hit that wall.");
}

/* The newest plan, as if it had been made for this job alone. */
static struct plan plan_for(const struct box *box, const struct job *job)
{
    struct plan plan = *box->newest;
    plan.argv = job->setup.argv;
    plan.cwd = job->setup.cwd;
    return plan;
}

/*
 * The proxy and the covers of hidden files cannot tell one job from another, and reading their
 * evidence clears it. So it is read whenever a job comes or goes, for all the jobs that are inside.
 */
static void share_evidence(struct box *box)
{
    scoped_arena scratch = {0};
    struct result news = {&scratch};
    bool is_read = false;
    for (struct slot *slot = box->slots; slot < box->slots + JOB_SLOTS; slot++) {
        if (!slot->job)
            continue;
        if (!is_read && box->gateway)
            gateway_report(box->gateway, &news);
        if (!is_read && box->plan.spec) {
            struct plan plan = plan_for(box, slot->job);
            if (slot->job->had_company)
                plan.argv.count = 0; /* the news is for the others too */
            hint_at_hidden_files(&plan, box->sandbox.covers, &news);
        }
        is_read = true;
        take_news(&slot->job->result, &news);
        if (news.blocked.count)
            note_company(slot->job, &slot->job->result);
    }
}

static bool hand_to_spare(struct box *box, struct job *job, struct error *error)
{
    /* What background processes have run into meanwhile is not this job's doing. */
    job->had_company = box->is_busy && !box->launch.runtime; /* which never leaves it idle */
    if (box->is_busy) {
        share_evidence(box);
        for (struct slot *other = box->slots; other < box->slots + JOB_SLOTS; other++)
            if (other->job)
                other->job->had_company = job->had_company = true;
        box->evidence = evidence_read(&box->plan, &box->sandbox);
        struct limit_usage usage = limits_usage(box->limits);
        box->evidence.forks_refused = usage.forks_refused;
        box->evidence.processes_killed = usage.processes_killed;
    } else {
        limits_resume(box->limits);
    }

    struct slot *slot = box->spare;
    if (!job_open(box, job, slot, error))
        return false;
    /* If the process is gone already, a report that says why is on its way. */
    struct message setup = job_setup_pack(&job->setup, job->result.arena);
    if (!message_send(slot->gate, &setup) && errno != EPIPE && errno != ECONNRESET) {
        slot->job = NULL;
        job->slot = NULL;
        return fail_errno(error, "send the command");
    }
    if (!job->setup.terminal.wanted && !job->tells_start)
        fd_close(&slot->gate);
    box->spare = NULL;
    return true;
}

bool job_start(struct box *box, struct job *job, struct error *error)
{
    if (!hand_to_spare(box, job, error))
        return false;
    job_connect(box, job);
    if (job->timeout_ms)
        job_end_at(box, job, job->deadline);
    return true;
}

/* The verdict is given at once: saying why a program was not found takes a sandbox that stands. */
void job_fail(const struct box *box, struct job *job, const struct error *error)
{
    struct ending *ending = &job->ending;
    if (ending->error)
        return;
    ending->error = memcpy(arena_alloc(job->result.arena, sizeof *error), error, sizeof *error);
    if (box && box->plan.spec &&
        (error->kind == ERROR_EXEC || error->kind == ERROR_FORK ||
         (error->kind == ERROR_DIRECTORY && job->cwd && !box->plan.context->is_live))) {
        struct plan plan = box->plan;
        plan.cwd = job->setup.cwd;
        plan.caller.cwd = job->callers_cwd ?: plan.caller.cwd;
        verdict_not_started(&job->result, &plan, box->sandbox.root, job->setup.argv.items[0],
                            error);
    } else {
        result_fail(&job->result, error);
    }
}

static void report_evidence(struct box *box, const struct job *job, struct result *result)
{
    size_t known = result->blocked.count;
    loopback_serve(&box->loopback, &box->sandbox, box->arena, true);
    loopback_report(&box->loopback, &box->plan, &job->setup.argv, job->began, result);
    struct evidence now = box->evidence;
    now.forks_refused += job->met_pids;
    evidence_report(&box->plan, job->before, now, result);
    scratch_measure(&box->scratch, &box->plan, &box->sandbox, result);
    if (box->state == BOX_STANDING && !job->ending.cancelled_by)
        scratch_warn(&box->scratch, &box->plan, &box->sandbox, box->arena, result);
    if (result->blocked.count > known)
        note_company(job, result);
}

void job_report_so_far(struct box *box, struct job *job)
{
    scoped_arena scratch = {0};
    struct result news = {&scratch};
    box->evidence = evidence_read(&box->plan, &box->sandbox);
    box->evidence.forks_refused = limits_usage(box->limits).forks_refused;
    share_evidence(box);
    report_evidence(box, job, &news);
    why_report(&job->observed.why, &news);
    lapses_look(box);
    lapses_report(&box->lapses, &news);
    take_news(&job->result, &news);
}

static void report_walls(struct box *box, struct job *job)
{
    struct result *result = &job->result;
    if (!box->launch.only_job)
        share_evidence(box);
    else if (box->gateway)
        gateway_report(box->gateway, result);
    keeper_report_uses(box->keeper, result);
    if (!job->ending.error && box->plan.spec) {
        struct plan plan = plan_for(box, job);
        report_evidence(box, job, result);
        hint_at_hidden_files(&plan, box->launch.only_job ? box->sandbox.covers : -1, result);
        if (result->exit_code != 0)
            hint_at_named_paths(&plan, &plan.argv, result);
    }
    referrals_report(&box->referrals, &job->observed, result);
}

void job_conclude(struct box *box, struct job *job, const struct limit_usage *usage)
{
    struct ending *ending = &job->ending;
    ending->disk = usage->disk;
    /* The kernel does not say whose process it killed, so among others a job must show it. */
    bool has_killed = usage->processes_killed > job->before.processes_killed;
    ending->lost_a_process =
        has_killed && (!job->had_company || ending->wait_status == SIGKILL ||
                       ending->wait_status == W_EXITCODE(EXIT_SIGNALED + SIGKILL, 0));
    if (has_killed && !ending->lost_a_process)
        result_note(&job->result,
                    "The sandbox went over its %s of memory meanwhile, so its largest "
                    "process was killed. That may have been another job's.",
                    format_size(job->result.arena, box->plan.limits.memory));
    box->evidence.processes_killed = usage->processes_killed;
    ending->out_of_memory = usage->out_of_memory;
    ending->outer_memory = usage->outer_memory;
    ending->fork_refused = usage->forks_refused > job->before.forks_refused;
    box->evidence.forks_refused = usage->forks_refused;
    if (!job->has_ended)
        ending->expired = clock_now() >= job->deadline;
    /* The command has run, and may have done anything. What is killed for memory is the runtime. */
    if (ending->error && ending->error->kind == ERROR_RUNTIME) {
        ending->out_of_memory |= has_killed;
        if (!ending->out_of_memory)
            result_note(&job->result, "%s.", ending->error->text);
        ending->error = NULL;
        ending->wait_status = SIGKILL;
    }
    if (!ending->error)
        verdict(&job->result, ending, &box->plan.limits, job->timeout_ms);
    job->result.duration = (job->ended ?: clock_now()) - job->began;
    report_walls(box, job);
    lapses_look(box);
    job->review = REVIEW_DUE;

    if (box->state == BOX_STANDING && box->is_busy)
        leftovers_add(&box->leftovers, box->arena, &job->slot->listener, true);
    box_free_slot(box, job->slot);
    job->slot = NULL;
    job->state = JOB_DELIVERING;
    job->give_up = NEVER;
    relay_end(&job->relay);
    job_deliver(box, job);
}

/* A slow reader is waited for, as it would be outside, but not beyond the deadline. */
void job_deliver(struct box *box, struct job *job)
{
    bool has_moved;
    int64_t now = clock_now();
    if (relay_drain(&job->relay, &has_moved)) {
        job_finish(box, job);
    } else if (has_moved || job->give_up == NEVER) {
        job->give_up = MAX(now + reader_grace, job->ending.cancelled_by ? 0 : job->deadline);
    } else if (now >= job->give_up) {
        /* Without our pipe in between, the command would still have been writing. */
        job->ending.expired |= job->result.status == STATUS_EXITED && now >= job->deadline;
        job_cut_short(box, job);
    }
}

void job_cut_short(struct box *box, struct job *job)
{
    if (!job->ending.error)
        verdict(&job->result, &job->ending, &box->plan.limits, job->timeout_ms);
    job_finish(box, job);
}

void job_let_go(struct job *job)
{
    job->review = REVIEW_NONE;
    if (job->state == JOB_IN_REVIEW)
        job->state = JOB_FINISHED;
}

void job_finish(struct box *box, struct job *job)
{
    job->state = job->review == REVIEW_NONE ? JOB_FINISHED : JOB_IN_REVIEW;
    if (!job->relay.is_open)
        return;
    relay_close(&job->relay, &job->result);
    for (int i = 0; i < OUTPUT_COUNT; i++) {
        int *rest = &job->relay.outputs[i].rest;
        if (box->state == BOX_STANDING && box->is_busy &&
            !leftovers_add(&box->leftovers, box->arena, rest, false))
            result_note(&job->result,
                        "Too many background processes hold their calls' output, so this call's "
                        "get SIGPIPE if they print. Redirect their output to a file.");
        fd_close(rest);
    }
}
