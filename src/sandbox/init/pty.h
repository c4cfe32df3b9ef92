/* A job's own terminal. */
#pragma once

#include "sandbox/sandbox.h"

/*
 * Opens a pty in the sandbox's /dev/pts, makes it this session's controlling terminal, and sends
 * its master to the supervisor.
 */
bool pty_open(const struct pty_setup *setup, int channel, unsigned slot, int *tty,
              struct error *error);

/* Puts a process group in the foreground. */
bool pty_give(int tty, int group);

/* For the session's leader: gives the terminal to the command's group, or takes it away. */
void pty_resume(int tty, pid_t command, bool in_foreground);
