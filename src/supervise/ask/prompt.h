/*
 * A question at the caller's terminal, which the command may be using too.
 *
 * The command must not draw over the question, so its output waits. It must not answer, though it
 * can have the terminal send reports as if they were typed: so an answer is a word and Enter, which
 * no report has, and escape sequences are passed over. And keys that were meant for the command
 * must not answer, so the question comes only after a pause in the typing.
 */
#pragma once

#include "supervise/ask/questions.h"
#include "supervise/streams/relay.h"

struct prompt {
    int tty; /* -1 if there is no terminal */
    struct pollfd event;
    struct relay *relay; /* of the job that shares the terminal, or NULL */
    struct interruption interruption;

    enum { PROMPT_IDLE, PROMPT_AWAITS_PAUSE, PROMPT_SHOWN } state;
    uint64_t id;
    int64_t since;
    bool has_own_screen, has_own_modes;
    struct termios modes;

    enum { KEY_PLAIN, KEY_ESCAPE, KEY_SEQUENCE, KEY_STRING } key;
    char typed[16];
    size_t size;
};

/* False if hutch has no controlling terminal. */
bool prompt_open(struct prompt *prompt, struct relay *relay);
void prompt_close(struct prompt *prompt);

void prompt_watch(struct prompt *prompt, struct loop *loop);
void prompt_serve(struct prompt *prompt, struct questions *questions);

/* Gives the terminal back. The question is shown again if it is still open at the next turn. */
void prompt_withdraw(struct prompt *prompt);
