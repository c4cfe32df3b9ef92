/* The memory that a sandbox's namespaces hold: System V objects, and Unix sockets' queues. */
#pragma once

#include "base/helper.h"
#include "limits/watch/processes.h"

enum { IPC_SEGMENTS, IPC_QUEUES, IPC_SEMAPHORES, IPC_SOCKETS, IPC_KINDS };

/* Descriptors that were opened in those namespaces, and go on showing them. Starts as zero. */
struct ipc {
    bool is_open[IPC_KINDS];
    int fds[IPC_KINDS];
    unsigned attempts_made;
    struct helper helper; /* that opens them */
    int answer;           /* on which it sends them */
};

/* The first use takes a helper process, which finds the namespaces by one of `processes`. */
uint64_t ipc_measure(struct ipc *ipc, const struct inside *inside, const process_list *processes);

/* Reaps that helper if it has ended. Until then it takes one of the sandbox's processes. */
void ipc_collect(struct ipc *ipc);

void ipc_close(struct ipc *ipc);
