/* A job that stands in for hutch itself: hutch's signals, and a shell's job control, act on it. */
#include <unistd.h>

#include "base/clock.h"
#include "supervise/signals.h"
#include "supervise/steps.h"

/* Takes the terminal if it is ours to take, and lets the command go on accordingly. */
static void resume(struct supervisor *supervisor, struct job *job, bool wants_terminal)
{
    struct terminal *terminal = &job->relay.terminal;
    if (terminal->is_open && !terminal_in_foreground(terminal))
        terminal_detach(terminal);
    else if (terminal->is_open && (wants_terminal || terminal->is_sole_user))
        terminal_attach(terminal);
    supervisor_ask(supervisor, job, REQUEST_RESUME, terminal->is_attached);
}

/* Everything inside is stopped first, since nobody watches it while hutch is. */
static void suspend(struct supervisor *supervisor, struct job *job, bool with_callers_group)
{
    struct terminal *terminal = &job->relay.terminal;
    bool was_attached = terminal->is_attached;
    supervisor_ask(supervisor, job, REQUEST_SUSPEND, 0);
    if (terminal->is_open)
        output_catch_up(&job->relay.outputs[OUTPUT_TERMINAL]);
    terminal_detach(terminal);
    stop_self(with_callers_group, job->slot ? job->deadline : NEVER);
    resume(supervisor, job, was_attached);
}

static void command_stopped(struct supervisor *supervisor, struct job *job, int signal)
{
    struct terminal *terminal = &job->relay.terminal;
    if ((signal == SIGTSTP || signal == SIGSTOP) && terminal->is_attached) {
        /* Only the user's own Ctrl-Z may stop the other processes of the caller's pipeline. */
        suspend(supervisor, job, terminal->saw_suspend);
        terminal->saw_suspend = false;
    } else if ((signal == SIGTTIN || signal == SIGTTOU) && !terminal->is_attached) {
        if (!terminal_in_foreground(terminal))
            suspend(supervisor, job, false);
        if (terminal_in_foreground(terminal))
            resume(supervisor, job, true);
    }
}

/* A second signal cuts the grace short. */
static void take_signals(struct supervisor *supervisor, struct job *job, int signals)
{
    bool typed;
    for (int signal; job->state != JOB_FINISHED && (signal = signals_next(signals, &typed));) {
        job->result.interrupted |= signal == SIGINT && typed;
        if (signal_cancels(signal))
            supervisor_cancel(supervisor, job, signal, job->ending.cancelled_by ? 0 : CANCEL_GRACE);
        else if (signal == SIGTSTP)
            suspend(supervisor, job, false);
        else if (signal == SIGCONT)
            resume(supervisor, job, false);
        else if (signal == SIGWINCH && job->relay.terminal.is_open)
            terminal_resize(&job->relay.terminal);
        else
            supervisor_ask(supervisor, job, REQUEST_SIGNAL, signal);
    }
}

void run_in_foreground(struct supervisor *supervisor, struct job *job, int signals)
{
    struct loop loop = LOOP(job->result.arena);
    struct pollfd signal_event;
    struct error error;
    int64_t short_run_ends = clock_now() + 10 * MILLISECOND;
    supervisor->is_alone = true;
    supervisor->may_pin = cpus_are_spare();
    for (supervisor_add(supervisor, job); job->state != JOB_FINISHED;) {
        supervisor_watch(supervisor, &loop);
        loop_watch(&loop, &signal_event, signals, POLLIN);
        if (!loop_wait(&loop, &error)) {
            result_note(&job->result, "hutch could not watch the sandbox, and ended it.");
            supervisor_close(supervisor, 0, &job->result);
            return;
        }
        if (clock_now() > short_run_ends)
            cpus_unpin(&supervisor->box.launch.cpus);
        /* A command that has started is known to have, so that it gets its signal and its grace. */
        if (job->state == JOB_WAITING)
            supervisor_serve(supervisor);
        if (loop_take(&signal_event))
            take_signals(supervisor, job, signals);
        supervisor_serve(supervisor);
        if (job->stopped_by && job->state == JOB_RUNNING)
            command_stopped(supervisor, job, job->stopped_by);
        job->stopped_by = 0;
        if (supervisor->context->command.interactive && supervisor->context->shows_progress)
            loop_wake_at(&loop, report_interim(supervisor, job));
    }

    /* Outside, that Ctrl-C would have reached the script or make that called us too. */
    if (job->result.signal == SIGINT && !job->ending.cancelled_by &&
        job->relay.terminal.saw_interrupt && job->relay.terminal.ended_in_foreground) {
        kill(0, SIGINT);
        job->result.interrupted = true;
    }
}
