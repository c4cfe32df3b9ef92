/* hutch ask */
#include <signal.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/live/client.h"
#include "supervise/ask/prompt.h"
#include "supervise/signals.h"

/* The supervisor's first message says whether it has questions to give. */
static bool follow(struct questions *questions, const struct invocation *invocation,
                   struct arena *arena, struct error *error)
{
    struct live_address address;
    struct message first = {arena};
    scoped_fd found = connect_to_named(&address, invocation, arena, error);
    if (found < 0 || !questions_follow(questions, &address, error) ||
        !control_await(questions->live, &first, NEVER, error))
        return false;
    questions->followed = question_unpack(&first);
    return true;
}

/* Gives the signal that ended it, or 0. */
static int answer_until_the_end(struct questions *questions, struct prompt *prompt, int signals,
                                struct arena *arena)
{
    struct loop loop = LOOP(arena);
    struct pollfd signal_event;
    struct error error;
    while (questions->live >= 0 && (prompt->tty >= 0 || questions->callback.socket >= 0)) {
        prompt_serve(prompt, questions);
        prompt_watch(prompt, &loop);
        questions_watch(questions, &loop);
        loop_watch(&loop, &signal_event, signals, POLLIN);
        if (!loop_wait(&loop, &error))
            break;
        questions_serve(questions);
        for (int signal; signal_event.revents && (signal = signals_next(signals, NULL));) {
            if (signal_cancels(signal))
                return signal;
            if (signal == SIGTSTP) {
                prompt_withdraw(prompt);
                stop_self(false, NEVER);
            }
        }
    }
    return 0;
}

int command_ask(struct arena *arena, struct invocation *invocation, const struct error *fault)
{
    static const char ready[] = "{\"ready\":true}\n";
    struct questions questions;
    struct prompt prompt = {.tty = -1};
    struct error error;
    scoped_fd signals = -1;
    if (fault || invocation->command.words.count)
        return fail(&error, "hutch ask takes only a name"), refuse_with(fault ?: &error);
    if (!questions_open(&questions, invocation->ask_fd, &error) ||
        !follow(&questions, invocation, arena, &error) || (signals = signals_open(&error)) < 0)
        return refuse_with(&error);

    if (invocation->ask_fd)
        write_all(questions.callback.socket, ready, strlen(ready));
    else if (!prompt_open(&prompt, NULL))
        return fail(&error, "hutch ask needs a terminal, or --ask-fd"), refuse_with(&error);
    else if (!invocation->quiet)
        say("The questions of %s will come here. Ctrl-C leaves it running.", invocation->live.name);
    int signal = answer_until_the_end(&questions, &prompt, signals, arena);
    prompt_close(&prompt);
    questions_close(&questions);
    return signal ? 128 + signal : 0;
}
