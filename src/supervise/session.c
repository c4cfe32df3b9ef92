#include "supervise/session.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "planner/planner.h"
#include "report/verdict.h"
#include "store/draft/draft.h"
#include "supervise/gateway.h"
#include "supervise/session_parts.h"

struct session *session_new(const struct invocation *invocation, struct error *error)
{
    int events = epoll_create1(EPOLL_CLOEXEC);
    if (events < 0) {
        fail_errno(error, "watch a sandbox");
        return NULL;
    }
    struct arena arena = {0};
    struct session *session = arena_alloc(&arena, sizeof *session);
    session->arena = arena;
    session->invocation = invocation;
    session->spec = &invocation->spec;
    session->events = events;
    session->news.arena = &session->news_arena;
    return session;
}

static void pass_notes(struct result *to, const struct result *from)
{
    each (note, &from->notes)
        result_note(to, "%s", *note);
}

static void deliver_news(struct session *session, struct result *result)
{
    pass_notes(result, &session->news);
    arena_free(&session->news_arena);
    session->news = (struct result){.arena = &session->news_arena};
}

/* The beginning of a sandbox. */

enum { OWN_SOURCES = 3 };

static void list_own_sources(const struct box *box, struct watched sources[OWN_SOURCES])
{
    sources[0] = (struct watched){box->sandbox.channel, SOURCE_CHANNEL};
    sources[1] = (struct watched){limits_event_fd(box->limits), SOURCE_LIMITS};
    sources[2] =
        (struct watched){box->gateway ? gateway_event_fd(box->gateway) : -1, SOURCE_GATEWAY};
}

static bool build(struct session *session, struct result *result, struct error *error)
{
    struct tenure *tenure = &session->tenure;
    struct box *box = &tenure->box;
    /* Only init is hutch's own: the process that is made ahead is the next call's command. */
    if (!box_plan(box, session->invocation, &tenure->arena, result, error) ||
        !box_equip(box, 1, error))
        return false;
    box->launch.serve = session_serve_calls;
    if (!box_start(box, result, error))
        return false;

    struct report report;
    sandbox_receive(&box->sandbox, &report);
    if (report.kind == REPORT_FAILED)
        *error = report.error;
    else if (report.kind != REPORT_FILTERED)
        fail(error, "the sandbox was killed as it was built");
    if (report.kind != REPORT_FILTERED)
        return false;

    struct watched sources[OWN_SOURCES];
    list_own_sources(box, sources);
    for (size_t i = 0; i < OWN_SOURCES; i++)
        if (!events_watch(session, sources[i]))
            return fail_errno(error, "watch the sandbox");
    return true;
}

static void dismantle(struct session *session, struct result *result)
{
    struct tenure *tenure = &session->tenure;
    struct watched sources[OWN_SOURCES];
    if (tenure->box.limits) {
        list_own_sources(&tenure->box, sources);
        for (size_t i = 0; i < OWN_SOURCES; i++)
            epoll_ctl(session->events, EPOLL_CTL_DEL, sources[i].fd, NULL);
    }
    while (tenure->leftover_count)
        events_close(session, &tenure->leftovers[--tenure->leftover_count]);

    box_close(&tenure->box, result);
    arena_free(&tenure->guards.arena);
    arena_free(&tenure->plan_arena);
    arena_free(&tenure->arena);
    memset(tenure, 0, sizeof *tenure);
    session->stands = false;
}

bool session_open(struct session *session, struct result *result)
{
    struct tenure *tenure = &session->tenure;
    struct error error;
    if (session->stands)
        return true;
    if (!build(session, &session->news, &error)) {
        result_fail(result, &error);
        dismantle(session, &session->news);
        deliver_news(session, result);
        return false;
    }
    session->stands = tenure->quiet = true;
    tenure->referrals.box = &tenure->box;
    tenure->plan = tenure->box.plan;
    guards_remember(&tenure->guards, &tenure->box.sandbox, &tenure->plan);
    return true;
}

/* The end of a sandbox. */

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

/*
 * Ends the sandbox and every call in it. `cause` finishes "The sandbox ended because", and is NULL
 * if it is closed on purpose. The calls get the news; if there are none, it waits for the next.
 */
static void collapse(struct session *session, const char *cause, int signal)
{
    struct tenure *tenure = &session->tenure;
    struct box *box = &tenure->box;
    sandbox_kill(&box->sandbox);
    sandbox_wait(&box->sandbox, NULL);

    struct limit_usage usage = cause ? limits_usage(box->limits, true) : (struct limit_usage){0};
    if (cause && !session->invocation->mcp.fresh)
        result_note(
            &session->news, "The sandbox ended because %s, and a new one takes its place. %s",
            usage.out_of_memory ? "it ran out of memory" : cause, what_is_lost(session->spec));
    if (!tenure->quiet)
        plan_review(&tenure->plan, &session->news);
    tenure->quiet = true;

    LIST(struct result *) told = {0};
    for (struct slot *slot = tenure->slots; slot < tenure->slots + CALL_SLOTS; slot++) {
        if (slot->call) {
            struct result *result = &slot->call->result;
            slot_drain(session, slot);
            if (!slot->never_ran)
                slot_judge_interrupted(tenure, slot, signal, usage.out_of_memory);
            if (!slot->never_ran && usage.outer_memory)
                verdict_outer_memory(result);
            result->peak_memory = usage.peak_memory;
            if (box->gateway)
                gateway_report(box->gateway, result);
            /* Nobody reads the result of a cancelled call. */
            if (!slot->cancelled_by)
                *list_push(&session->news_arena, &told) = result;
        }
        if (slot->taken)
            slot_release(session, slot);
    }
    dismantle(session, &session->news);

    each (result, &told)
        pass_notes(*result, &session->news);
    if (told.count && cause)
        session->news.notes.count = 0;
}

void session_close(struct session *session, int signal, struct result *result)
{
    if (session->stands)
        collapse(session, NULL, signal);
    deliver_news(session, result);
    fd_close(&session->events);
    scoped_arena own = session->arena;
}

/* Calls. */

static bool launch(struct session *session, struct session_call *call, bool is_new,
                   struct error *error)
{
    struct tenure *tenure = &session->tenure;
    struct box *box = &tenure->box;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        call->result.limits_by[limit] = limits_mechanism(box->limits, limit);
    /* The process confines itself on another cpu while the guards are checked. */
    if (!tenure->spare && !(tenure->spare = slot_prepare(tenure, error)))
        return false;
    if (!is_new && !renew_plan(tenure, &call->result, error))
        return false;
    /* What background processes have run into meanwhile is not this call's doing. */
    if (!tenure->quiet)
        tenure_read_evidence(tenure, limits_usage(box->limits, false).forks_refused);
    return slot_launch(session, call, error);
}

void session_start(struct session *session, struct session_call *call)
{
    struct error error;
    bool is_new = !session->stands;
    call->finished = !session_open(session, &call->result);
    deliver_news(session, &call->result);
    if (!call->finished && !launch(session, call, is_new, &error)) {
        result_fail(&call->result, &error);
        call->finished = true;
    }
}

void session_cancel(struct session *session, struct session_call *call, int signal)
{
    struct tenure *tenure = &session->tenure;
    for (struct slot *slot = tenure->slots; slot < tenure->slots + CALL_SLOTS; slot++) {
        if (slot->call == call && !slot->cancelled_by) {
            slot->cancelled_by = signal;
            slot_end_at(tenure, slot, clock_now());
        }
    }
}

static void finish(struct session *session, struct slot *slot, const struct outcome *outcome)
{
    struct tenure *tenure = &session->tenure;
    struct box *box = &tenure->box;
    struct result *result = &slot->call->result;
    if (outcome->wait_status != 0 && !outcome->alone)
        tenure_count_survivors(tenure);
    struct limit_usage usage =
        limits_usage(box->limits, outcome->wait_status != 0 || outcome->fork_error);
    if (usage.out_of_memory) {
        collapse(session, "it ran out of memory", 0);
        return;
    }

    /*
     * First of all, so that the next process confines itself while this result is written. But not
     * while anything else lives inside, which could signal it or need its place under --pids.
     */
    struct error unheard;
    bool is_last = --tenure->running == 0;
    if (is_last && outcome->alone && !outcome->fork_error && !tenure->spare &&
        !session->invocation->mcp.fresh)
        tenure->spare = slot_prepare(tenure, &unheard);

    slot_drain(session, slot);
    if (!slot->never_ran)
        slot_judge(box, slot, outcome);
    tenure_read_evidence(tenure, usage.forks_refused);
    slot_report_walls(tenure, slot);
    draft_call_ended(box->draft, result);
    review_plan(tenure, result);
    if (slot->cancelled_by)
        pass_notes(&session->news, result);
    tenure->quiet = is_last && outcome->alone;
    slot_release(session, slot);

    /* No call could ever run again, not even one to kill the others. */
    if (is_last && outcome->fork_error) {
        collapse(session, "its background processes left no room for a command", 0);
        deliver_news(session, result);
    }
}

static void hear_from_init(struct session *session)
{
    struct tenure *tenure = &session->tenure;
    struct outcome outcome;
    size_t count = 0;
    ssize_t got =
        receive_with_fds(tenure->box.sandbox.channel, &outcome, sizeof outcome, NULL, &count, 0);
    if (got != sizeof outcome || outcome.slot >= CALL_SLOTS || !tenure->slots[outcome.slot].taken)
        collapse(session, "its init process was killed", 0);
    else if (tenure->slots[outcome.slot].call)
        finish(session, &tenure->slots[outcome.slot], &outcome);
    else
        slot_release(session, &tenure->slots[outcome.slot]);
}

/* Events. */

static void check_memory(struct session *session)
{
    if (limits_exceeded(session->tenure.box.limits))
        collapse(session, "it ran out of memory", 0);
}

static void dispatch(struct session *session, const struct epoll_event *event)
{
    struct watched watched;
    memcpy(&watched, &event->data, sizeof watched);
    if (watched.source == SOURCE_CHANNEL)
        hear_from_init(session);
    else if (watched.source == SOURCE_LIMITS)
        check_memory(session);
    else if (watched.source == SOURCE_GATEWAY)
        gateway_serve(session->tenure.box.gateway);
    else if (watched.slot == NO_SLOT)
        serve_leftover(session, watched, event->events);
    else
        slot_serve(session, &session->tenure.slots[watched.slot], watched.source, event->events);
}

/* An empty sandbox needs no watching, so an idle server never wakes. */
static bool is_busy(const struct session *session)
{
    return session->stands && !session->tenure.quiet;
}

static int64_t give_up_moment(const struct tenure *tenure)
{
    int64_t moment = NEVER;
    for (const struct slot *slot = tenure->slots; slot < tenure->slots + CALL_SLOTS; slot++)
        if (slot->call)
            moment = MIN(moment, slot->give_up);
    return moment;
}

int session_event_fd(const struct session *session)
{
    return session->events;
}

int64_t session_next_check(const struct session *session)
{
    const struct tenure *tenure = &session->tenure;
    return is_busy(session) ? MIN(give_up_moment(tenure), limits_next_check(tenure->box.limits))
                            : NEVER;
}

void session_serve(struct session *session)
{
    /* One at a time, since each may close the next one's descriptor; and not for ever. */
    enum { MAX_EVENTS = 64 };
    struct tenure *tenure = &session->tenure;
    struct epoll_event event;
    for (int i = 0; i < MAX_EVENTS && epoll_wait(session->events, &event, 1, 0) == 1; i++)
        dispatch(session, &event);

    int64_t now = clock_now();
    if (is_busy(session) && now >= limits_next_check(tenure->box.limits))
        check_memory(session);
    /* If hutch was stopped for a while, init's word may be waiting. */
    if (is_busy(session) && now >= give_up_moment(tenure) &&
        poll(&(struct pollfd){tenure->box.sandbox.channel, POLLIN}, 1, 0) == 0)
        collapse(session, "a call could not be ended by itself", 0);
}
