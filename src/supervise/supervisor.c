#include "supervise/supervisor.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/text.h"
#include "sandbox/channel.h"
#include "spec/units.h"
#include "supervise/gateway.h"
#include "supervise/keeper.h"
#include "supervise/steps.h"

struct job *first_waiting(const struct supervisor *supervisor)
{
    struct job *job = supervisor->jobs;
    while (job && job->state != JOB_WAITING)
        job = job->next;
    return job;
}

/* One turn of the loop. */

/* Init's reports until its channel closes, and then its exit. */
static int init_event_fd(const struct box *box)
{
    return box_is_alive(box) && box->sandbox.channel >= 0 ? box->sandbox.channel
                                                          : box->sandbox.pidfd;
}

/* Takes one step for the first job that waits. False if none can be taken now. */
static bool serve_waiting_job(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    struct job *job = first_waiting(supervisor);
    if (!job || box->state != BOX_STANDING || box_is_occupied(box) || box->unlinking.helper.pid)
        return false;
    const char *replaced = job->check == CHECK_LOOK ? replaced_source(box) : NULL;
    if (replaced)
        box_lose(box, arena_printf(box->arena, "%s was replaced from outside", replaced));
    else if (job->runs_nothing)
        job_cut_short(box, job);
    else
        advance_waiting_job(supervisor, job);
    return true;
}

/* False if the next step has to wait. */
static bool take_step(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    bool is_settled = !supervisor->is_lasting || conclude_ended_jobs(supervisor);
    if (box->state == BOX_PLANNING)
        await_plan(supervisor);
    if (box->state == BOX_ENDING && box->sandbox.pid == 0)
        reap_box(supervisor);
    tend_box(supervisor);
    if (box->state == BOX_IN_REVIEW && !box_is_occupied(box))
        remove_box(supervisor);
    loan_advance(&supervisor->loan, box);

    struct job *job = first_waiting(supervisor);
    if (!job || !is_settled || supervisor->loan.is_open)
        return false;
    if (box->state != BOX_NONE)
        return serve_waiting_job(supervisor);
    begin_box(supervisor);
    /* A plan of this very moment needs no check. */
    if (box->state == BOX_BUILDING && !job->own_outputs.count)
        job->check = CHECK_NOTHING;
    return true;
}

/* Takes every step that needs no waiting, and then lets go of the jobs that are finished. */
static void advance(struct supervisor *supervisor)
{
    while (take_step(supervisor))
        continue;
    for (struct job **link = &supervisor->jobs; *link;)
        if ((*link)->state == JOB_FINISHED)
            *link = (*link)->next;
        else
            link = &(*link)->next;
}

void supervisor_add(struct supervisor *supervisor, struct job *job)
{
    if (supervisor->remote) {
        remote_add(supervisor, job);
        return;
    }
    struct job **last = &supervisor->jobs;
    while (*last)
        last = &(*last)->next;
    *last = job;
    job->give_up = NEVER;
    advance(supervisor);
}

void supervisor_watch(struct supervisor *supervisor, struct loop *loop)
{
    if (supervisor->remote) {
        remote_watch(supervisor, loop);
        return;
    }
    struct box *box = &supervisor->box;
    if (box->state == BOX_PREPARING || box->state == BOX_WINDING_DOWN) {
        loop_watch(loop, &box->init_event, box->wait.fd, POLLIN);
        loop_wake_at(loop, box->wait.moment);
    } else if (box_is_alive(box) || box->state == BOX_ENDING) {
        loop_watch(loop, &box->init_event, init_event_fd(box), POLLIN);
    }
    const struct helper *upkeep = box->guards.helper.pid ? &box->guards.helper : &box->chore.helper;
    if (upkeep->pid)
        loop_watch(loop, &box->upkeep_event, upkeep->fd, POLLIN);
    if (supervisor->is_lasting)
        loan_watch(&supervisor->loan, box, loop);
    if (box_is_alive(box) && box->gateway) {
        loop_watch(loop, &box->gateway_event, proxy_event_fd(&box->gateway->proxy), POLLIN);
        keeper_watch(box->keeper, loop);
    }
    if (box->state == BOX_STANDING) {
        loop_watch(loop, &box->limits_event, limits_event_fd(box->limits), POLLIN);
        /* An empty sandbox needs no samples, so an idle server never wakes. */
        loop_wake_at(loop, box->is_busy ? limits_next_check(box->limits) : NEVER);
        gateway_watch_others(box, loop);
        referrals_watch(&box->referrals, loop);
        leftovers_watch(&box->leftovers, &box->referrals, loop);
        if (!box->guards.helper.pid)
            lapses_watch(&box->lapses, loop);
        loopback_watch(&box->loopback, &box->sandbox, loop);
        if (box->unlinking.helper.pid)
            loop_watch(loop, &box->unlinking_event, box->unlinking.helper.fd, POLLIN);
    }

    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->state == JOB_IN_REVIEW)
            continue;
        if (job->state != JOB_WAITING)
            relay_watch(&job->relay, loop);
        if (job->slot && box->state == BOX_STANDING && !box->referrals.is_holding)
            loop_watch(loop, &job->slot->referral, job->slot->listener, POLLIN);
        if (job->slot && job->tells_start)
            loop_watch(loop, &job->slot->gate_event, job->slot->gate, POLLIN);
        if (job->state == JOB_RUNNING && job->has_ended && box->state == BOX_STANDING)
            loop_wake_at(loop, clock_now() + SETTLING_PAUSE);
        else if ((box_is_alive(box) && !supervisor->loan.paused.count) ||
                 job->state == JOB_DELIVERING)
            loop_wake_at(loop, job->give_up);
    }
}

static void serve_job(struct box *box, struct job *job)
{
    if (job->state == JOB_DELIVERING)
        job_deliver(box, job);
    if (job->state != JOB_RUNNING)
        return;
    relay_serve(&job->relay);
    short referral = loop_take(&job->slot->referral);
    if (referral & POLLIN)
        referrals_answer(&box->referrals, job->slot->listener, &job->observed, &job->result);
    else if (referral)
        fd_close(&job->slot->listener);
}

static void check_limits(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    bool is_due = loop_take(&box->limits_event) ||
                  (box->is_busy && clock_now() >= limits_next_check(box->limits));
    if (!is_due)
        return;
    bool is_exceeded = limits_exceeded(box->limits);
    if (limits_killed_one(box->limits) && supervisor->context->shows_progress) {
        say("The shell went over its %s of memory, so its largest process was killed.",
            format_size(box->arena, box->plan.limits.memory));
        if (isatty(STDERR_FILENO))
            write_all(STDERR_FILENO, "\r", 1); /* the terminal is raw */
    }
    if (!is_exceeded)
        return;
    if (supervisor->is_lasting || !sandbox_has_init(&box->plan))
        box_lose(box, "it went over a limit");
    else
        job_end_at(box, supervisor->jobs, clock_now());
}

/* The gate closes at the exec, or after a failure, whose report has then been sent. */
static void check_starts(struct supervisor *supervisor)
{
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->slot && loop_take(&job->slot->gate_event)) {
            fd_close(&job->slot->gate);
            hear_from_init(supervisor);
            job->has_started = !job->ending.error;
        }
    }
}

/* Init's reports come first: a job may have ended in time while hutch was stopped. */
static void check_deadlines(struct supervisor *supervisor)
{
    for (const struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->slot && job->give_up != NEVER && clock_now() >= job->give_up) {
            hear_from_init(supervisor);
            if (job->slot && !job->has_ended && box_is_alive(&supervisor->box))
                box_lose(&supervisor->box, "a call could not be ended by itself");
        }
    }
}

/* The sandbox's processes are gone. False if a helper, the proxy or the store is still at work. */
static bool wind_down(struct supervisor *supervisor)
{
    struct box *box = &supervisor->box;
    const struct job *job = supervisor->is_lasting ? NULL : supervisor->jobs;
    int64_t deadline = !job || job->ending.cancelled_by ? 0 : job->deadline ?: NEVER;
    box->ended = box->ended ?: clock_now();
    box->wait = (struct wait){-1, NEVER};
    tend_box(supervisor);
    if (box_is_occupied(box))
        return false;
    if (!(job && job->ending.cancelled_by) && !limits_settle(box->limits, box->ended))
        box->wait.moment = clock_now() + SETTLING_PAUSE;
    else if (box->gateway && (box->wait.fd = gateway_wind_down(box->gateway, deadline)) >= 0)
        box->wait.moment = box->gateway->give_up;
    else if (supervisor->shares_loop)
        box->wait.fd = prepare_wind_down(box->prepared);
    return box->wait.fd < 0 && box->wait.moment == NEVER;
}

void supervisor_serve(struct supervisor *supervisor)
{
    if (supervisor->remote) {
        remote_serve(supervisor);
        return;
    }
    struct box *box = &supervisor->box;
    for (struct job *job = supervisor->jobs; job; job = job->next)
        serve_job(box, job);
    if (box->state == BOX_STANDING) {
        leftovers_serve(&box->leftovers, &box->referrals);
        referrals_serve(&box->referrals);
    }
    loopback_serve(&box->loopback, &box->sandbox, box->arena, false);
    if (box_is_alive(box) && box->gateway)
        serve_network(supervisor);
    if (box->state == BOX_STANDING)
        gateway_serve_others(box);

    bool has_news = loop_take(&box->init_event);
    if (box->state == BOX_PREPARING) {
        prepare_box(supervisor);
    } else if (box->state == BOX_WINDING_DOWN ||
               (has_news && box->init_event.fd == box->sandbox.pidfd)) {
        box->state = BOX_WINDING_DOWN;
        if (wind_down(supervisor))
            reap_box(supervisor);
    } else if (has_news) {
        hear_from_init(supervisor);
    }

    if (box->state == BOX_STANDING)
        check_limits(supervisor);
    if (box->state == BOX_STANDING && !box->guards.helper.pid)
        lapses_serve(box);
    /* Init cannot end a job while it is paused, and gets time for that afterwards. */
    bool was_paused = supervisor->loan.paused.count;
    loan_serve(&supervisor->loan, box);
    for (struct job *job = supervisor->jobs; was_paused && job; job = job->next)
        if (job->state == JOB_RUNNING)
            job->give_up = MAX(job->give_up, clock_now() + SECOND);
    if (box_is_alive(box))
        check_deadlines(supervisor);
    check_starts(supervisor);
    advance(supervisor);
}

/* What the caller asks for. */

void supervisor_ask(struct supervisor *supervisor, const struct job *job, enum request_kind kind,
                    int64_t value)
{
    struct box *box = &supervisor->box;
    if (supervisor->remote)
        remote_ask(supervisor, kind, value);
    if (!job->slot || !box_is_alive(box))
        return;
    struct request request = {kind, (unsigned)(job->slot - box->slots), value};
    bool has_leader = supervisor->is_lasting && job->setup.terminal.wanted;
    if (has_leader)
        send_request(job->slot->gate, request, -1);
    if (!has_leader || kind == REQUEST_CANCEL)
        sandbox_ask(&box->sandbox, request, -1);
}

void supervisor_cancel(struct supervisor *supervisor, struct job *job, int signal, int64_t grace)
{
    if (supervisor->remote) {
        remote_cancel(supervisor, signal, grace);
        return;
    }
    struct box *box = &supervisor->box;
    if (!job->ending.cancelled_by || job->state == JOB_DELIVERING)
        job->ending.cancelled_by = signal;

    if (job->state == JOB_WAITING && !supervisor->is_lasting) {
        box_end(box);
    } else if (job->state == JOB_WAITING || job->state == JOB_DELIVERING) {
        job_cut_short(box, job);
    } else if (job->state == JOB_RUNNING && box_is_alive(box)) {
        if (grace)
            supervisor_ask(supervisor, job, REQUEST_CANCEL, signal);
        job_end_at(box, job, clock_now() + grace);
    }
    advance(supervisor);
}

void supervisor_terminate(struct supervisor *supervisor)
{
    supervisor->is_closed = true;
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (!job->has_ended)
            job->ending.cancelled_by = job->ending.cancelled_by ?: SIGTERM;
        if (job->state == JOB_WAITING)
            job_cut_short(&supervisor->box, job);
    }
    if (supervisor->box.state == BOX_STANDING)
        sandbox_ask(&supervisor->box.sandbox, (struct request){REQUEST_TERMINATE}, -1);
    advance(supervisor);
}

void supervisor_close(struct supervisor *supervisor, int signal, struct result *result)
{
    if (supervisor->remote) {
        remote_cancel(supervisor, signal ?: SIGKILL, 0);
        return;
    }
    struct box *box = &supervisor->box;
    supervisor->is_closed = true;
    for (struct job *job = supervisor->jobs; job; job = job->next)
        if (!job->ending.cancelled_by && !job->has_ended)
            job->ending.cancelled_by = signal;
    supervisor->has_stopped = true;
    if (box->state != BOX_NONE && box->state != BOX_IN_REVIEW) {
        box_end(box);
        tend_box(supervisor);
        reap_box(supervisor);
    }
    if (box->state == BOX_IN_REVIEW) {
        tend_box(supervisor);
        remove_box(supervisor);
    }
    for (struct job *job = supervisor->jobs; job; job = job->next) {
        if (job->state == JOB_WAITING)
            job->ending.wait_status = SIGKILL;
        job_cut_short(box, job);
    }
    supervisor->jobs = NULL;
    loan_close(&supervisor->loan, box);
    hand_over_notes(supervisor, result);
}
