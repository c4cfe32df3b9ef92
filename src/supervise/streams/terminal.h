/*
 * The caller's terminal, joined to the sandbox's own pty.
 *
 * While it is *attached*, it is raw and every key goes inside, where the pty gives Ctrl-C and
 * Ctrl-Z their meaning. Otherwise it is left alone, for `less` at the end of the pipeline, and the
 * command runs in the background of its pty: the kernel stops it if it wants a key, and then we
 * attach.
 */
#pragma once

#include "sandbox/sandbox.h"
#include "supervise/loop.h"
#include "supervise/streams/escapes.h"

/* The zero value is no terminal. */
struct terminal {
    bool is_open;
    int host;
    int keyboard;      /* where keys come from: `host`, unless it is simulated */
    int master;        /* -1 until the pty has been opened */
    bool is_sole_user; /* it is both the input and the output, so we attach without being asked */
    bool is_attached, has_hung_up, is_simulated;
    bool ended_in_foreground;
    struct termios saved;
    struct escapes escapes; /* for what the command prints */
    struct pollfd event;
    char keys[1024];
    size_t key_count;
    int64_t typed_at;                /* when the last of them were read */
    bool saw_interrupt, saw_suspend; /* among the last keys that were read */
};

/* Says in `inside` what the job's own pty is to be like. The caller has set up `escapes`. */
bool terminal_open(struct terminal *terminal, int fd, bool is_sole_user, struct pty_setup *inside,
                   struct error *error);

/* The same for a caller who has only streams. It is never attached, and takes keys all the same. */
bool terminal_simulate(struct terminal *terminal, int input, int output, struct pty_setup *inside,
                       struct error *error);

bool terminal_in_foreground(const struct terminal *terminal);

/* From the background this stops hutch, as it would any program, until `fg`. */
void terminal_attach(struct terminal *terminal);
void terminal_detach(struct terminal *terminal);

void terminal_resize(struct terminal *terminal);

/* Passes on a Ctrl-C that was read elsewhere, ahead of whatever the caller does next. */
void terminal_interrupt(struct terminal *terminal);

void terminal_watch(struct terminal *terminal, struct loop *loop);
void terminal_serve(struct terminal *terminal);

void terminal_close(struct terminal *terminal);
