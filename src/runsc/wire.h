/*
 * What passes between the host and the guest's init.
 *
 * The control socket is the guest's standard input. It carries one "policy", which a byte answers,
 * and then a "job" from each stand-in. Its end asks every process in the guest to terminate.
 */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

/*
 * The descriptors of a "job". Its streams follow, and last the host's terminal if it says
 * "terminal". "out" and "err" give the places of those two, which are one file if it says "merged".
 */
enum {
    WIRE_LINE,  /* a socket for orders and news. If it closes early, the job is killed */
    WIRE_SETUP, /* a pipe with the job's setup, which can be too large for a packet */
    WIRE_GATE,  /* a pipe that closes at the exec, or after a `struct refusal` */
    WIRE_STREAMS,
};

struct order {
    int signal;
    struct winsize window; /* with SIGWINCH */
};

/* What the guest says is only numbers, since a command that has broken out of gVisor may say it. */

struct refusal {
    enum { REFUSED_SETUP, REFUSED_FORK, REFUSED_DIRECTORY, REFUSED_EXEC } step;
    int code;
};

/* The command has stopped or ended, or it wants the keyboard. */
struct news {
    int wait_status;
    int wants_keys;
    unsigned processes; /* in the guest at a failure, besides its init */
    uint64_t cpu_microseconds, peak_memory;
};
