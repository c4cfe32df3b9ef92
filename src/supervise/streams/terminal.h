/*
 * The caller's terminal, joined to the sandbox's own pty.
 *
 * While it is *attached*, it is raw and every key goes inside, where the pty gives Ctrl-C and
 * Ctrl-Z their meaning. Otherwise it is left alone, for `less` at the end of the pipeline, and the
 * command runs in the background of its pty: the kernel stops it if it wants a key, and then we
 * attach.
 */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/error.h"

struct terminal {
    int host;          /* -1 if the run has no terminal */
    int master;        /* borrowed from the sandbox */
    bool is_sole_user; /* it is both the input and the output, so we attach without being asked */
    bool is_attached, has_hung_up;
    struct termios saved, inside;
    struct winsize window;
    char keys[1024];
    size_t key_count;
    bool saw_interrupt, saw_suspend; /* among the last keys that were read */
};

#define TERMINAL_UNUSED ((struct terminal){.host = -1, .master = -1})

bool terminal_open(struct terminal *terminal, int fd, bool is_sole_user, struct error *error);

bool terminal_in_foreground(const struct terminal *terminal);

/* From the background this stops hutch, as it would any program, until `fg`. */
void terminal_attach(struct terminal *terminal);
void terminal_detach(struct terminal *terminal);

void terminal_resize(struct terminal *terminal);

struct pollfd terminal_watch(const struct terminal *terminal);
void terminal_serve(struct terminal *terminal);

void terminal_close(struct terminal *terminal);
