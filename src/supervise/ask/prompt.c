#include "supervise/ask/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"

enum { BEL = 7, ESC = 27, DEL = 127 };

static const int64_t pause_in_typing = 400 * MILLISECOND;

static const char choices[] = "hutch: Allow it [o]nce, for this [s]andbox, or [n]ever? ";

static void withdraw(void *prompt)
{
    prompt_withdraw(prompt);
}

bool prompt_open(struct prompt *prompt, struct relay *relay)
{
    *prompt = (struct prompt){open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC),
                              .relay = relay, .interruption = {withdraw, prompt}};
    return prompt->tty >= 0;
}

void prompt_close(struct prompt *prompt)
{
    prompt_withdraw(prompt);
    fd_close(&prompt->tty);
}

/* The job's, or NULL if it has none. */
static struct terminal *job_terminal(const struct prompt *prompt)
{
    struct terminal *terminal = prompt->relay ? &prompt->relay->terminal : NULL;
    return terminal && terminal->is_open && terminal->master >= 0 ? terminal : NULL;
}

/* A terminal that takes nothing must not hold up the loop. It is too stuck to answer, too. */
static bool print(const struct prompt *prompt, const char *text)
{
    return write(prompt->tty, text, strlen(text)) == (ssize_t)strlen(text);
}

/* A program that reads keys one by one knows where its cursor is, so no line may be added. */
static bool is_drawing(const struct terminal *terminal)
{
    struct termios modes;
    return terminal->is_attached && tcgetattr(terminal->master, &modes) == 0 &&
           !(modes.c_lflag & ICANON);
}

static void take_modes(struct prompt *prompt)
{
    const struct terminal *terminal = job_terminal(prompt);
    prompt->has_own_modes =
        !(terminal && terminal->is_attached) && tcgetattr(prompt->tty, &prompt->modes) == 0;
    if (prompt->has_own_modes) {
        struct termios modes = prompt->modes;
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        tcsetattr(prompt->tty, TCSANOW, &modes);
    }
    tcflush(prompt->tty, TCIFLUSH);
}

static void show(struct prompt *prompt, const struct question *question)
{
    scoped_arena arena = {0};
    struct buffer out = {.arena = &arena};
    struct terminal *terminal = job_terminal(prompt);
    prompt->has_own_screen =
        terminal && (is_drawing(terminal) || escapes_on_other_screen(&terminal->escapes));
    if (terminal)
        escapes_step_aside(&terminal->escapes, prompt->has_own_screen, &out);
    else if (prompt->relay)
        buffer_add_text(&out, "\033[m\r\n");
    buffer_printf(&out, "\033[Jhutch: %s\r\n%s", question_text(&arena, question), choices);
    take_modes(prompt);
    prompt->state = PROMPT_SHOWN;
    prompt->interruption.takes_keys = true;
    prompt->key = KEY_PLAIN;
    prompt->size = 0;

    /* What it had drawn is lost. Every such program draws again when its window changes. */
    struct winsize window;
    if (terminal && escapes_on_other_screen(&terminal->escapes) &&
        ioctl(terminal->master, TIOCGWINSZ, &window) == 0 && window.ws_row > 1) {
        window.ws_row--;
        ioctl(terminal->master, TIOCSWINSZ, &window);
    }
    if (!print(prompt, buffer_text(&out)))
        prompt_withdraw(prompt);
}

static void close_with(struct prompt *prompt, const char *remark)
{
    scoped_arena arena = {0};
    struct buffer out = {.arena = &arena};
    struct terminal *terminal = job_terminal(prompt);
    if (prompt->state == PROMPT_SHOWN) {
        buffer_printf(&out, "%s\r\n", remark);
        if (terminal)
            escapes_step_back(&terminal->escapes, prompt->has_own_screen, &out);
        print(prompt, buffer_text(&out));
        if (prompt->has_own_modes)
            tcsetattr(prompt->tty, TCSANOW, &prompt->modes);
        if (terminal)
            terminal_resize(terminal);
    }
    if (prompt->relay && prompt->state != PROMPT_IDLE)
        relay_interrupt(prompt->relay, NULL);
    prompt->state = PROMPT_IDLE;
    prompt->id = 0;
}

void prompt_withdraw(struct prompt *prompt)
{
    close_with(prompt, "(withdrawn)");
}

/* False for a byte of an escape sequence. */
static bool is_plain_key(struct prompt *prompt, char byte)
{
    if (byte == ESC) {
        prompt->key = KEY_ESCAPE;
    } else if (prompt->key == KEY_PLAIN) {
        return true;
    } else if (prompt->key == KEY_ESCAPE) {
        prompt->key = byte == '[' || byte == 'O' ? KEY_SEQUENCE
                      : strchr("]PX^_", byte)    ? KEY_STRING
                                                 : KEY_PLAIN;
    } else if (prompt->key == KEY_SEQUENCE ? byte >= '@' : byte == BEL) {
        prompt->key = KEY_PLAIN;
    }
    return false;
}

/* -1 if the line is none of them. */
static int typed_answer(const struct prompt *prompt)
{
    static const char *const words[] = {[ANSWER_NO] = "no",
                                        [ANSWER_ONCE] = "once",
                                        [ANSWER_SANDBOX] = "sandbox",
                                        [ANSWER_NEVER] = "never"};
    if (!prompt->size)
        return ANSWER_NO;
    for (int answer = ANSWER_NEVER; answer >= ANSWER_NO; answer--)
        if ((prompt->size == 1 || prompt->size == strlen(words[answer])) &&
            strncasecmp(prompt->typed, words[answer], prompt->size) == 0)
            return answer;
    return -1;
}

/* Gives the answer once it is whole, and -1 until then. */
static int take_key(struct prompt *prompt, char byte)
{
    struct terminal *terminal = job_terminal(prompt);
    if (terminal && terminal->is_attached && byte == (char)terminal->saved.c_cc[VINTR]) {
        terminal_interrupt(terminal);
        return ANSWER_NO;
    }
    if (!is_plain_key(prompt, byte))
        return -1;
    if (byte == '\r' || byte == '\n') {
        int answer = typed_answer(prompt);
        prompt->size = 0;
        if (answer < 0 && print(prompt, "\r\n"))
            print(prompt, choices);
        return answer;
    }
    if ((byte == DEL || byte == '\b') && prompt->size) {
        prompt->size--;
        print(prompt, "\b \b");
    } else if (byte >= ' ' && byte < DEL && prompt->size < sizeof prompt->typed) {
        prompt->typed[prompt->size++] = byte;
        print(prompt, (char[]){byte, '\0'});
    }
    return -1;
}

static void read_keys(struct prompt *prompt, struct questions *questions)
{
    char bytes[256];
    ssize_t got = read(prompt->tty, bytes, sizeof bytes);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        prompt_close(prompt);
        questions->can_be_heard = false;
    }
    for (ssize_t i = 0; i < got && prompt->state == PROMPT_SHOWN; i++) {
        int answer = take_key(prompt, bytes[i]);
        if (answer >= 0) {
            questions_answer(questions, prompt->id, (enum answer)answer, false);
            close_with(prompt, "");
        }
    }
}

static int64_t end_of_pause(const struct prompt *prompt)
{
    const struct terminal *terminal = job_terminal(prompt);
    return MAX(prompt->since, terminal ? terminal->typed_at : 0) + pause_in_typing;
}

void prompt_watch(struct prompt *prompt, struct loop *loop)
{
    loop_watch(loop, &prompt->event, prompt->state == PROMPT_SHOWN ? prompt->tty : -1, POLLIN);
    if (prompt->state == PROMPT_AWAITS_PAUSE)
        loop_wake_at(loop, end_of_pause(prompt));
}

void prompt_serve(struct prompt *prompt, struct questions *questions)
{
    const struct question *question = questions_first(questions);
    if (loop_take(&prompt->event) && question && question->id == prompt->id) {
        read_keys(prompt, questions);
        question = questions_first(questions);
    }
    if (!question || (prompt->id && question->id != prompt->id))
        prompt_withdraw(prompt);
    if (!question || prompt->tty < 0 || prompt->state == PROMPT_SHOWN)
        return;

    if (prompt->state == PROMPT_AWAITS_PAUSE && clock_now() < end_of_pause(prompt))
        return;
    /* In the background, it looks again after each pause and leaves the output alone. */
    bool is_ours = tcgetpgrp(prompt->tty) == getpgrp();
    bool is_behind = prompt->relay && prompt->relay->outputs[OUTPUT_TERMINAL].pending_size;
    if (prompt->id && is_ours && !is_behind) {
        show(prompt, question);
        return;
    }
    prompt->state = PROMPT_AWAITS_PAUSE;
    prompt->since = clock_now();
    prompt->id = is_ours ? question->id : 0;
    prompt->interruption.takes_keys = false;
    if (prompt->relay)
        relay_interrupt(prompt->relay, is_ours ? &prompt->interruption : NULL);
}
