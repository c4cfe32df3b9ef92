/* The sandbox's own terminal. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/error.h"

/* Opens a pty in the sandbox's /dev/pts and makes it this session's controlling terminal. */
bool pty_open(const struct termios *modes, const struct winsize *window, int *master, int *tty,
              struct error *error);

/* Puts a process group in the foreground. */
bool pty_give(int tty, int group);
