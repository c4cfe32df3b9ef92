#include "sandbox/init/pty.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/channel.h"

bool pty_open(const struct pty_setup *setup, int channel, unsigned slot, int *tty,
              struct error *error)
{
    scoped_fd master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master < 0 || unlockpt(master) < 0 ||
        (*tty = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        tcsetattr(*tty, TCSANOW, &setup->modes) < 0 ||
        ioctl(*tty, TIOCSWINSZ, &setup->window) < 0 || ioctl(*tty, TIOCSCTTY, 0) < 0 ||
        !send_descriptor(channel, REPORT_TERMINAL, slot, master))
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

/* Any group but the leader's is the job's: a shell inside may have passed the terminal on. */
void pty_resume(int tty, pid_t command, bool in_foreground)
{
    if (in_foreground != (tcgetpgrp(tty) != getpid()))
        pty_give(tty, in_foreground ? getpgid(command) : getpid());
}
