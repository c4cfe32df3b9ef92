#include "supervise/streams/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

/* A description of our own can be non-blocking without troubling the caller's shell. */
static int reopen(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int own =
        open(tcgetsid(fd) >= 0 ? "/dev/tty" : path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    return own >= 0 ? own : fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

bool terminal_open(struct terminal *terminal, int fd, bool is_sole_user, struct pty_setup *inside,
                   struct error *error)
{
    int host = reopen(fd);
    *terminal = (struct terminal){true,         host,         host,
                                  .master = -1, is_sole_user, .escapes = terminal->escapes};
    if (terminal->host < 0 || tcgetattr(terminal->host, &inside->modes) < 0 ||
        ioctl(terminal->host, TIOCGWINSZ, &inside->window) < 0)
        return fail_errno(error, "open the terminal");
    inside->wanted = true;
    inside->in_background = !is_sole_user || !terminal_in_foreground(terminal);

    /* The modes that we found may be those of a shell's line editor, or of a pager. */
    if (inside->in_background) {
        inside->modes.c_lflag |= ICANON | ECHO | ISIG;
        inside->modes.c_iflag |= ICRNL;
    }
    inside->modes.c_lflag &= ~(tcflag_t)TOSTOP;
    /* A terminal that is shared goes on turning newlines into line ends itself. */
    if (!is_sole_user)
        inside->modes.c_oflag &= ~(tcflag_t)OPOST;
    if (!inside->in_background)
        terminal_attach(terminal);
    return true;
}

/* There is no Ctrl-Z, since nobody would be there to say `fg`. */
bool terminal_simulate(struct terminal *terminal, int input, int output, struct pty_setup *inside,
                       struct error *error)
{
    *terminal = (struct terminal){true,
                                  fcntl(output, F_DUPFD_CLOEXEC, 3),
                                  input,
                                  .master = -1,
                                  .is_simulated = true,
                                  .escapes = terminal->escapes};
    *inside = (struct pty_setup){
        .wanted = true,
        .modes = {.c_iflag = ICRNL | IUTF8,
                  .c_oflag = OPOST | ONLCR,
                  .c_cflag = CS8 | CREAD | B38400,
                  .c_lflag = ISIG | ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL,
                  .c_cc = {[VINTR] = CINTR,
                           [VQUIT] = CQUIT,
                           [VERASE] = CERASE,
                           [VKILL] = CKILL,
                           [VEOF] = CEOF,
                           [VMIN] = 1}},
        .window = {.ws_row = 24, .ws_col = 80},
    };
    return terminal->host >= 0 || fail_errno(error, "open the terminal");
}

/* A terminal that is not our controlling one has no background. */
bool terminal_in_foreground(const struct terminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->host);
    return group <= 0 || group == getpgrp();
}

void terminal_attach(struct terminal *terminal)
{
    if (terminal->is_attached || terminal->is_simulated || tcdrain(terminal->host) < 0 ||
        tcgetattr(terminal->host, &terminal->saved) < 0)
        return;
    struct termios raw = terminal->saved;
    cfmakeraw(&raw);
    if (!terminal->is_sole_user)
        raw.c_oflag = terminal->saved.c_oflag;
    terminal->is_attached = tcsetattr(terminal->host, TCSANOW, &raw) == 0;
    terminal_resize(terminal);
}

/* The answer to a question that the command left open would be typed into the caller's shell. */
static void drop_answers(struct terminal *terminal)
{
    enum { BETWEEN_ANSWERS_MS = 10 };
    int64_t latest = terminal->escapes.asked_at + SECOND / 5;
    if (poll(&(struct pollfd){terminal->host, POLLIN}, 1, clock_poll_timeout(latest)) > 0)
        poll(NULL, 0, BETWEEN_ANSWERS_MS);
    tcflush(terminal->host, TCIFLUSH);
    terminal->escapes.asked_at = 0;
}

void terminal_detach(struct terminal *terminal)
{
    if (terminal->escapes.asked_at && !terminal->is_simulated && terminal_in_foreground(terminal))
        drop_answers(terminal);
    /* If another job has the terminal by now, its modes are that job's. */
    if (terminal->is_attached && terminal_in_foreground(terminal))
        tcsetattr(terminal->host, TCSANOW, &terminal->saved);
    terminal->is_attached = false;
}

void terminal_resize(struct terminal *terminal)
{
    struct winsize window;
    if (terminal->master >= 0 && ioctl(terminal->host, TIOCGWINSZ, &window) == 0)
        ioctl(terminal->master, TIOCSWINSZ, &window);
}

static void add_key(struct terminal *terminal, char key)
{
    if (terminal->key_count < sizeof terminal->keys)
        terminal->keys[terminal->key_count++] = key;
}

/* The kernel looks at a typed key some time later, but sends this signal before it returns. */
void terminal_interrupt(struct terminal *terminal)
{
    struct termios modes;
    cc_t key = terminal->saved.c_cc[VINTR];
    bool is_signal = tcgetattr(terminal->master, &modes) == 0 && modes.c_lflag & ISIG &&
                     modes.c_cc[VINTR] == key;
    if (!is_signal || ioctl(terminal->master, TIOCSIG, SIGINT) < 0)
        add_key(terminal, (char)key);
    terminal->saw_interrupt = true;
}

void terminal_watch(struct terminal *terminal, struct loop *loop)
{
    if (terminal->key_count)
        loop_watch(loop, &terminal->event, terminal->master, POLLOUT);
    else if ((terminal->is_attached || terminal->is_simulated) && !terminal->has_hung_up &&
             terminal->master >= 0)
        loop_watch(loop, &terminal->event, terminal->keyboard, POLLIN);
}

static void read_keys(struct terminal *terminal)
{
    ssize_t got = read(terminal->keyboard, terminal->keys, sizeof terminal->keys);
    if (got <= 0) {
        terminal->has_hung_up = got == 0 || errno != EAGAIN;
        /* The first Ctrl-D may only end an unfinished line. */
        for (int i = 0; i < 2 && terminal->has_hung_up && terminal->is_simulated; i++)
            add_key(terminal, CEOF);
        return;
    }
    terminal->key_count = (size_t)got;
    terminal->typed_at = clock_now();
    if (memchr(terminal->keys, '\033', (size_t)got))
        terminal->escapes.asked_at = 0;
    terminal->saw_interrupt = memchr(terminal->keys, terminal->saved.c_cc[VINTR], (size_t)got);
    terminal->saw_suspend = memchr(terminal->keys, terminal->saved.c_cc[VSUSP], (size_t)got);
}

void terminal_serve(struct terminal *terminal)
{
    if (!terminal->key_count)
        read_keys(terminal);

    ssize_t written = write(terminal->master, terminal->keys, terminal->key_count);
    if (written < 0)
        written = errno == EAGAIN ? 0 : (ssize_t)terminal->key_count;
    terminal->key_count -= (size_t)written;
    memmove(terminal->keys, terminal->keys + written, terminal->key_count);
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal->is_open)
        return;
    terminal->is_open = false;
    terminal->ended_in_foreground = tcgetpgrp(terminal->host) == getpgrp();
    terminal_detach(terminal);
    fd_close(&terminal->host);
    fd_close(&terminal->master);
}
