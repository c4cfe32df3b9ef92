#include "limits/watch/ipc.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/minmax.h"
#include "base/text.h"
#include "spec/units.h"

/* The process that leads to the namespaces may exit at the wrong moment. */
enum { MAX_ATTEMPTS = 16 };

/* What the kernel takes for a semaphore, and for a message besides its text. */
enum { OBJECT_COST = 64 };

struct visit {
    int namespaces, answer; /* a process's `ns` folder, and a socket to the supervisor */
};

/* False for one that the sandbox shares with hutch, whose contents are not the sandbox's. */
static bool is_separate(int namespace, const char *ours)
{
    struct stat inside, outside;
    return fstat(namespace, &inside) == 0 && stat(ours, &outside) == 0 &&
           inside.st_ino != outside.st_ino;
}

static bool open_inside(void *data, struct error *error)
{
    static const char *const lists[] = {"/proc/sysvipc/shm", "/proc/sysvipc/msg",
                                        "/proc/sysvipc/sem"};
    const struct visit *visit = data;
    int user = openat(visit->namespaces, "user", O_RDONLY),
        ipc = openat(visit->namespaces, "ipc", O_RDONLY),
        net = openat(visit->namespaces, "net", O_RDONLY);
    bool has_ipc = is_separate(ipc, "/proc/self/ns/ipc"),
         has_net = is_separate(net, "/proc/self/ns/net");
    if (net < 0 || (is_separate(user, "/proc/self/ns/user") && setns(user, 0) < 0) ||
        (has_ipc && setns(ipc, 0) < 0) || (has_net && setns(net, 0) < 0))
        return fail_errno(error, "join the sandbox's namespaces");

    bool is_open[IPC_KINDS];
    int fds[IPC_KINDS];
    size_t count = 0;
    for (int kind = 0; kind < IPC_KINDS; kind++) {
        if (kind == IPC_SOCKETS)
            fds[count] = has_net ? socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG) : -1;
        else
            fds[count] = has_ipc ? open(lists[kind], O_RDONLY) : -1;
        count += is_open[kind] = fds[count] >= 0;
    }
    return send_with_fds(visit->answer, is_open, sizeof is_open, fds, count) ||
           fail_errno(error, "reach the supervisor");
}

static void start_opening(struct ipc *ipc, int proc, const struct process *process)
{
    scoped_arena arena = {0};
    int ends[2];
    scoped_fd folder =
        openat(proc, arena_printf(&arena, "%s/ns", process->dir), O_PATH | O_CLOEXEC);
    if (folder < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    scoped_fd ours = ends[0], theirs = ends[1];
    struct helper_task task = {
        "a look at the sandbox",        open_inside, &(struct visit){folder, theirs},
        .fds = (int[]){folder, theirs}, 2,           .deadline = clock_now() + 5 * SECOND};
    struct error ignored;
    if (!helper_start(&ipc->helper, &task, &ignored))
        return;
    ipc->answer = fd_take(&ours);
    /* That is nearly always enough for this sample to be whole. */
    poll(&(struct pollfd){ipc->helper.fd, POLLIN}, 1, 10);
}

static bool finish_opening(struct ipc *ipc)
{
    struct error ignored;
    int fds[IPC_KINDS];
    scoped_fd answer = ipc->answer;
    if (!helper_wait(&ipc->helper, &ignored) ||
        receive_with_fds(answer, ipc->is_open, sizeof ipc->is_open, fds, &(size_t){IPC_KINDS},
                         MSG_DONTWAIT) <= 0)
        return false;
    for (int kind = 0, count = 0; kind < IPC_KINDS; kind++)
        ipc->fds[kind] = ipc->is_open[kind] ? fds[count++] : -1;
    return true;
}

/* Each list has a line of headings, and then a line of numbers for each object. */
static uint64_t measure_list(int list, int kind)
{
    enum { QUEUE_BYTES = 3, QUEUE_MESSAGES = 4, SEMAPHORES = 3, RESIDENT = 14, SWAPPED = 15 };
    scoped_arena arena = {0};
    char *rest = lseek(list, 0, SEEK_SET) < 0 ? NULL : read_all(&arena, list, 16 * MIB, NULL);
    uint64_t bytes = 0;
    for (strsep(&rest, "\n"); rest && *rest;) {
        char *line = strsep(&rest, "\n");
        uint64_t column[SWAPPED + 1];
        for (size_t i = 0; i < COUNT(column); i++)
            column[i] = strtoull(line, &line, 10);
        bytes += kind == IPC_SEGMENTS ? column[RESIDENT] + column[SWAPPED]
                 : kind == IPC_QUEUES ? column[QUEUE_BYTES] + column[QUEUE_MESSAGES] * OBJECT_COST
                                      : column[SEMAPHORES] * OBJECT_COST;
    }
    return bytes;
}

/*
 * A sender may have closed, and a receiver of datagrams shows only the first. So both ends are
 * added up, and the larger sum counts.
 */
static uint64_t measure_sockets(int diag)
{
    const struct {
        struct nlmsghdr head;
        struct unix_diag_req body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
                 {AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_RQLEN}};
    if (send(diag, &request, sizeof request, 0) < 0)
        return 0;

    uint64_t to_read = 0, sent = 0;
    struct nlmsghdr replies[8 * KIB / sizeof(struct nlmsghdr)];
    for (ssize_t size; (size = recv(diag, replies, sizeof replies, MSG_DONTWAIT)) > 0;) {
        for (struct nlmsghdr *reply = replies; NLMSG_OK(reply, size);
             reply = NLMSG_NEXT(reply, size)) {
            struct rtattr *field = (void *)((struct unix_diag_msg *)NLMSG_DATA(reply) + 1);
            if (reply->nlmsg_type != SOCK_DIAG_BY_FAMILY || field->rta_type != UNIX_DIAG_RQLEN)
                continue;
            const struct unix_diag_rqlen *queues = RTA_DATA(field);
            to_read += queues->udiag_rqueue;
            sent += queues->udiag_wqueue;
        }
    }
    return MAX(to_read, sent);
}

void ipc_collect(struct ipc *ipc)
{
    if (ipc->helper.pid && helper_has_ended(&ipc->helper) && finish_opening(ipc))
        ipc->attempts_made = MAX_ATTEMPTS;
}

uint64_t ipc_measure(struct ipc *ipc, const struct inside *inside, const process_list *processes)
{
    each (process, processes) {
        if (!ipc->helper.pid && process->private && ipc->attempts_made < MAX_ATTEMPTS) {
            ipc->attempts_made++;
            start_opening(ipc, inside->proc, process);
        }
        ipc_collect(ipc);
        if (ipc->helper.pid)
            break;
    }

    uint64_t bytes = 0;
    for (int kind = 0; kind < IPC_KINDS; kind++)
        if (ipc->is_open[kind])
            bytes += kind == IPC_SOCKETS ? measure_sockets(ipc->fds[kind])
                                         : measure_list(ipc->fds[kind], kind);
    return bytes;
}

void ipc_close(struct ipc *ipc)
{
    if (ipc->helper.pid)
        close(ipc->answer);
    helper_stop(&ipc->helper);
    for (int kind = 0; kind < IPC_KINDS; kind++)
        if (ipc->is_open[kind])
            close(ipc->fds[kind]);
}
