#include "supervise/supervisor.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "report/verdict.h"
#include "supervise/evidence.h"
#include "supervise/gateway.h"
#include "supervise/referrals.h"
#include "supervise/signals.h"

/* How long a cancelled command has to tidy up, and a stalled reader to take the last output. */
static const int64_t cancel_grace = 3 * SECOND, reader_grace = SECOND / 2;

struct supervisor {
    struct box *box;
    struct sandbox *sandbox;
    struct streams *streams;
    struct result *result;
    struct referrals referrals;
    int signals;
    int listener; /* for referrals, until no process is left to make one */
    int64_t deadline, grace_ends;
    int cancelled_by;
    bool is_over; /* the result has its status */
};

static void cancel(struct supervisor *supervisor, int signal)
{
    bool is_repeated = supervisor->cancelled_by != 0;
    if (!is_repeated)
        supervisor->cancelled_by = signal;
    supervisor->grace_ends = is_repeated ? 0 : clock_now() + cancel_grace;
    sandbox_signal(supervisor->sandbox, signal);
    sandbox_signal(supervisor->sandbox, SIGCONT);
}

/* Takes the terminal if it is ours to take, and lets the command go on accordingly. */
static void resume(struct supervisor *supervisor, bool wants_terminal)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    if (terminal->host >= 0 && !terminal_in_foreground(terminal))
        terminal_detach(terminal);
    else if (terminal->host >= 0 && (wants_terminal || terminal->is_sole_user))
        terminal_attach(terminal);
    sandbox_resume(supervisor->sandbox, terminal->is_attached);
}

/* Everything inside is stopped first, since nobody watches it while hutch is. */
static void suspend(struct supervisor *supervisor, bool whole_job)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    bool was_attached = terminal->is_attached;
    sandbox_suspend(supervisor->sandbox);
    output_catch_up(&supervisor->streams->outputs[OUTPUT_TERMINAL]);
    terminal_detach(terminal);
    stop_self(whole_job, supervisor->deadline);
    resume(supervisor, was_attached);
}

static void command_stopped(struct supervisor *supervisor, int signal)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    if ((signal == SIGTSTP || signal == SIGSTOP) && terminal->is_attached) {
        /* Only the user's own Ctrl-Z may stop the other processes of the caller's job. */
        suspend(supervisor, terminal->saw_suspend);
        terminal->saw_suspend = false;
    } else if ((signal == SIGTTIN || signal == SIGTTOU) && !terminal->is_attached) {
        if (!terminal_in_foreground(terminal))
            suspend(supervisor, false);
        if (terminal_in_foreground(terminal))
            resume(supervisor, true);
    }
}

static void take_signals(struct supervisor *supervisor)
{
    struct terminal *terminal = &supervisor->streams->terminal;
    bool typed;
    for (int signal; (signal = signals_take(supervisor->signals, &typed));) {
        supervisor->result->interrupted |= signal == SIGINT && typed;
        if (signal_cancels(signal))
            cancel(supervisor, signal);
        else if (signal == SIGTSTP)
            suspend(supervisor, false);
        else if (signal == SIGCONT)
            resume(supervisor, false);
        else if (signal == SIGWINCH && terminal->host >= 0)
            terminal_resize(terminal);
        else
            sandbox_signal(supervisor->sandbox, signal);
    }
}

static void take_report(struct supervisor *supervisor)
{
    const struct plan *plan = &supervisor->box->plan;
    struct result *result = supervisor->result;
    struct report report;
    sandbox_receive(supervisor->sandbox, &report);
    switch (report.kind) {
    case REPORT_READY:
    case REPORT_FILTERED:
        supervisor->listener = supervisor->sandbox->referrals;
        return;
    case REPORT_SWEPT:
        return;
    case REPORT_STOPPED:
        command_stopped(supervisor, report.value);
        return;
    case REPORT_FAILED:
        result_fail(result, &report.error);
        break;
    case REPORT_NOT_STARTED:
        verdict_not_started(result, supervisor->box, plan->argv.items[0], report.error.code);
        break;
    case REPORT_ENDED:
        verdict_ended(result, plan, report.value);
        break;
    case REPORT_EXPIRED:
        verdict_timeout(result, plan->limits.timeout_ms);
        break;
    case REPORT_GONE:
        verdict_ended(result, plan, SIGKILL);
        break;
    }
    supervisor->is_over = true;
}

static void check_limits(struct supervisor *supervisor, bool has_event)
{
    struct box *box = supervisor->box;
    int64_t now = clock_now();
    if ((has_event || now >= limits_next_check(box->limits)) && limits_exceeded(box->limits))
        verdict_out_of_memory(supervisor->result, &box->plan);
    else if (now >= supervisor->grace_ends)
        verdict_cancelled(supervisor->result, supervisor->cancelled_by);
    else if (now >= supervisor->deadline)
        verdict_timeout(supervisor->result, box->plan.limits.timeout_ms);
    else
        return;
    supervisor->is_over = true;
}

static void serve_once(struct supervisor *supervisor)
{
    enum { REPORTS, SIGNALS, REFERRALS, LIMITS, GATEWAY, STREAMS };
    struct box *box = supervisor->box;
    struct pollfd events[STREAMS + STREAM_EVENTS] = {
        [REPORTS] = {supervisor->sandbox->channel, POLLIN},
        [SIGNALS] = {supervisor->signals, POLLIN},
        [REFERRALS] = {supervisor->listener, POLLIN},
        [LIMITS] = {limits_event_fd(box->limits), POLLIN},
        [GATEWAY] = {box->gateway ? gateway_event_fd(box->gateway) : -1, POLLIN},
    };
    streams_watch(supervisor->streams, events + STREAMS);
    int64_t wake =
        MIN(MIN(supervisor->deadline, supervisor->grace_ends), limits_next_check(box->limits));
    if (poll(events, COUNT(events), clock_poll_timeout(wake)) < 0 && errno != EINTR) {
        result_note(supervisor->result, "hutch could not watch the sandbox, and ended it.");
        verdict_ended(supervisor->result, &box->plan, SIGKILL);
        supervisor->is_over = true;
        return;
    }

    streams_serve(supervisor->streams, events + STREAMS);
    if (events[REFERRALS].revents & POLLIN)
        referrals_answer(&supervisor->referrals, supervisor->listener, supervisor->result);
    else if (events[REFERRALS].revents)
        supervisor->listener = -1;
    if (events[GATEWAY].revents)
        gateway_serve(box->gateway);
    if (events[SIGNALS].revents)
        take_signals(supervisor);
    if (events[REPORTS].revents)
        take_report(supervisor);
    /* A report comes first: the command may have ended in time while hutch was stopped. */
    if (!supervisor->is_over && (!events[REPORTS].revents || supervisor->sandbox->terminal >= 0))
        check_limits(supervisor, events[LIMITS].revents);
}

/* Init is given a moment to reap, for the account of cpu time; a fork bomb may deny it one. */
static struct rusage end_sandbox(struct supervisor *supervisor)
{
    enum { PATIENCE_MS = 100 };
    struct sandbox *sandbox = supervisor->sandbox;
    sandbox_end(sandbox);
    if (supervisor->result->status != STATUS_EXITED &&
        poll(&(struct pollfd){sandbox->pidfd, POLLIN}, 1, PATIENCE_MS) != 1)
        sandbox_kill(sandbox);

    struct rusage usage = {0};
    sandbox_wait(sandbox, &usage);
    return usage;
}

/* A command that gives up at a refused fork is often gone before any sample is taken. */
static void count_leftovers(struct supervisor *supervisor)
{
    struct report report;
    if (poll(&(struct pollfd){supervisor->sandbox->channel, POLLIN}, 1, 0) != 1)
        return;
    sandbox_receive(supervisor->sandbox, &report);
    if (report.kind == REPORT_SWEPT)
        limits_witness(supervisor->box->limits, 1 + (uint64_t)report.value);
}

static double in_seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void conclude(struct supervisor *supervisor)
{
    struct box *box = supervisor->box;
    struct result *result = supervisor->result;
    bool has_run = result->status != STATUS_SETUP_FAILED && result->status != STATUS_NOT_STARTED;
    bool is_asked = box->launch.lingers || result->exit_code != 0;

    struct evidence evidence = is_asked ? evidence_read(box) : (struct evidence){0};
    struct rusage usage = end_sandbox(supervisor);
    if (is_asked)
        count_leftovers(supervisor);
    struct limit_usage limits = limits_usage(box->limits, is_asked);
    if (has_run && limits.out_of_memory)
        verdict_out_of_memory(result, &box->plan);
    else if (has_run && supervisor->cancelled_by)
        verdict_cancelled(result, supervisor->cancelled_by);
    if (has_run && limits.outer_memory)
        verdict_outer_memory(result);

    result->cpu_seconds =
        MAX(limits.cpu_seconds, in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime));
    result->peak_memory = limits.peak_memory;
    if (!limits.peak_memory || limits_mechanism(box->limits, LIMIT_MEMORY) == BY_WATCH)
        result->peak_memory = MAX(limits.peak_memory, (uint64_t)usage.ru_maxrss * 1024);

    evidence.forks_refused = limits.forks_refused;
    if (box->gateway)
        gateway_report(box->gateway, result);
    if (has_run && is_asked)
        evidence_report(box, &evidence, result);
    referrals_report(&supervisor->referrals, result);
}

/* A slow reader is waited for, as it would be outside, but not beyond the deadline. */
static void deliver_output(struct supervisor *supervisor)
{
    while (!streams_drain(supervisor->streams)) {
        int64_t soon = clock_now() + reader_grace;
        int64_t give_up = supervisor->cancelled_by ? soon : MAX(supervisor->deadline, soon);
        struct pollfd events[1 + STREAM_EVENTS] = {{supervisor->signals, POLLIN}};
        streams_watch(supervisor->streams, events + 1);
        if (poll(events, COUNT(events), clock_poll_timeout(give_up)) <= 0) {
            /* Without our pipe in between, the command would still have been writing. */
            if (supervisor->result->status == STATUS_EXITED && clock_now() >= supervisor->deadline)
                verdict_timeout(supervisor->result, supervisor->box->plan.limits.timeout_ms);
            return;
        }

        int signal = events[0].revents ? signals_next(supervisor->signals) : 0;
        if (signal_cancels(signal)) {
            verdict_cancelled(supervisor->result, signal);
            return;
        }
    }
}

void supervise(struct box *box, struct streams *streams, int signals, struct result *result)
{
    struct supervisor supervisor = {
        .box = box,
        .sandbox = &box->sandbox,
        .streams = streams,
        .result = result,
        .referrals = {.box = box},
        .signals = signals,
        .listener = box->sandbox.referrals,
        .deadline = box->launch.deadline,
        .grace_ends = NEVER,
    };
    while (!supervisor.is_over)
        serve_once(&supervisor);
    conclude(&supervisor);
    deliver_output(&supervisor);

    /* Outside, that Ctrl-C would have reached the script or make that called us too. */
    if (result->signal == SIGINT && !supervisor.cancelled_by && streams->terminal.saw_interrupt &&
        tcgetpgrp(streams->terminal.host) == getpgrp()) {
        kill(0, SIGINT);
        result->interrupted = true;
    }
}
