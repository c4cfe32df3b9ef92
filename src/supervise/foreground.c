/* A job that stands in for hutch itself: hutch's signals, and a shell's job control, act on it. */
#include <unistd.h>

#include "base/clock.h"
#include "supervise/ask/prompt.h"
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
    supervisor_ask(supervisor, job, REQUEST_RESUME,
                   terminal->is_attached || terminal->is_simulated);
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
static void take_signals(struct supervisor *supervisor, struct job *job, int signals,
                         struct prompt *prompt)
{
    bool typed;
    for (int signal; job->state != JOB_FINISHED && (signal = signals_next(signals, &typed));) {
        job->result.interrupted |= signal == SIGINT && typed;
        if (signal != SIGWINCH)
            prompt_withdraw(prompt);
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

/* A job in a live sandbox is asked only at a terminal that it uses: its caller may be an agent. */
static void start_asking(struct supervisor *supervisor, struct job *job, struct prompt *prompt)
{
    struct questions *questions = supervisor->questions;
    struct remote *remote = supervisor->remote;
    struct error error;
    if (!remote) {
        questions->can_be_heard = supervisor->spec->ask && questions->callback.socket < 0 &&
                                  prompt_open(prompt, &job->relay);
    } else if (remote->asks && job->relay.terminal.is_open && prompt_open(prompt, &job->relay) &&
               !questions_follow(questions, &remote->address, &error)) {
        result_note(&job->result, "Questions cannot be shown here: %s.", error.text);
    }
}

static void tend_questions(struct supervisor *supervisor, struct job *job, struct prompt *prompt)
{
    questions_serve(supervisor->questions);
    if (job->state == JOB_RUNNING && supervisor->box.state == BOX_STANDING &&
        !job->ending.cancelled_by)
        prompt_serve(prompt, supervisor->questions);
    else
        prompt_withdraw(prompt);
}

void run_in_foreground(struct supervisor *supervisor, struct job *job, int signals)
{
    struct loop loop = LOOP(job->result.arena);
    struct pollfd signal_event;
    struct prompt prompt = {.tty = -1};
    bool has_run = false;
    struct error error;
    int64_t short_run_ends = clock_now() + 10 * MILLISECOND;
    supervisor->is_alone = true;
    supervisor->may_pin = !supervisor->remote && cpus_are_spare();
    for (supervisor_add(supervisor, job); job->state != JOB_FINISHED;) {
        supervisor_watch(supervisor, &loop);
        if (supervisor->questions) {
            questions_watch(supervisor->questions, &loop);
            prompt_watch(&prompt, &loop);
        }
        loop_watch(&loop, &signal_event, signals, POLLIN);
        if (!loop_wait(&loop, &error)) {
            result_note(&job->result, "hutch could not watch the sandbox, and ended it.");
            supervisor_close(supervisor, 0, &job->result);
            break;
        }
        if (clock_now() > short_run_ends)
            cpus_unpin(&supervisor->box.launch.cpus);
        /* A command that has started is known to have, so that it gets its signal and its grace. */
        if (job->state == JOB_WAITING)
            supervisor_serve(supervisor);
        if (loop_take(&signal_event))
            take_signals(supervisor, job, signals, &prompt);
        supervisor_serve(supervisor);
        if (supervisor->questions && job->state == JOB_RUNNING && !has_run)
            start_asking(supervisor, job, &prompt);
        has_run |= job->state == JOB_RUNNING;
        if (supervisor->questions)
            tend_questions(supervisor, job, &prompt);
        /* By stopping itself, the command must not take the terminal from a question. */
        if (job->stopped_by && job->state == JOB_RUNNING && !job->relay.interruption)
            command_stopped(supervisor, job, job->stopped_by);
        if (!job->relay.interruption)
            job->stopped_by = 0;
        if (supervisor->context->command.interactive && supervisor->context->shows_progress)
            loop_wake_at(&loop, report_interim(supervisor, job));
    }
    prompt_close(&prompt);

    /* Outside, that Ctrl-C would have reached the script or make that called us too. */
    if (job->result.signal == SIGINT && !job->ending.cancelled_by &&
        job->relay.terminal.saw_interrupt && job->relay.terminal.ended_in_foreground) {
        kill(0, SIGINT);
        job->result.interrupted = true;
    }
}
