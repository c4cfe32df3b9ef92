/* The parts of hutch that run under gVisor. If they are taken over, the sandbox's walls stand. */
#pragma once

#include <poll.h>

#include "base/message.h"
#include "runsc/wire.h"

/* command.c */

/*
 * In a new process with user and UTS namespaces of its own. `job` has the descriptors of wire.h,
 * and `tty` is the guest's terminal or -1.
 */
_Noreturn void guest_command(const struct message *policy, const struct message *job, int tty);

/*
 * streams.c. gVisor takes the host's terminal for a plain file, and sends no SIGPIPE for the host's
 * pipes. So a job gets a terminal and pipes of gVisor's own, and init moves the bytes.
 */

enum flow_kind { FLOW_OUTPUT, FLOW_SCREEN, FLOW_KEYS };
enum { FLOW_SIZE = 64 * 1024 };

struct flow {
    struct flow *next;
    const void *owner; /* its job, or NULL: what a job left behind may go on printing */
    enum flow_kind kind;
    int from, to; /* both -1 once it has ended */
    size_t start, end;
    size_t last_bytes; /* that it has taken since the command ended */
    bool is_drained;
    char bytes[];
};

/* Puts the guest's own descriptors into `job`, and the terminal, if it has one, into `tty`. */
bool streams_open(struct flow **flows, const void *owner, struct message *job, int *tty);

/* Once the command has ended: true if what it printed has reached the host. */
bool streams_drain(struct flow *flows, const void *owner);
void streams_close(struct flow *flows, const void *owner);

struct pollfd flow_event(const struct flow *flow);

/* Gives the number of bytes that it has read. */
size_t flow_move(struct flow *flow);

/* Frees those that have ended. */
void flows_tidy(struct flow **flows);

/* sweep.c. A job's processes are known by their UTS namespace, which they cannot leave. */

/* 0 if the process has none any more. */
uint64_t tag_of(int pid);

/* Gives the number of processes that it signalled. The tag 0 stands for all but init. */
unsigned signal_tagged(uint64_t tag, int signal);

/* Returns when they are gone. */
void kill_tagged(uint64_t tag);
