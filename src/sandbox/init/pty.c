#include "sandbox/init/pty.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

bool pty_open(const struct termios *modes, const struct winsize *window, int *master, int *tty,
              struct error *error)
{
    if ((*master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        unlockpt(*master) < 0 ||
        (*tty = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcsetattr(*tty, TCSANOW, modes) < 0 || ioctl(*tty, TIOCSWINSZ, window) < 0 ||
        ioctl(*tty, TIOCSCTTY, 0) < 0)
        return fail_errno(error, "open a terminal inside");
    return true;
}

bool pty_give(int tty, int group)
{
    /* A process in the background may do this only while it blocks SIGTTOU. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTOU);
    return sigprocmask(SIG_BLOCK, &blocked, NULL) == 0 && tcsetpgrp(tty, group) == 0;
}
