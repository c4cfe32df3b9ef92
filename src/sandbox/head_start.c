#include "sandbox/head_start.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/cpus.h"

struct head_start {
    uint64_t namespaces;
    pid_t supervisor, pid; /* `pid` is 0 once it has been reaped */
    int planned;           /* an eventfd, written once the next two are set */
    int cgroup;
    jmp_buf caller;
    pid_t init;
    int pidfd;
    alignas(max_align_t) char stack[8 * 1024];
};

/*
 * The two processes share errno too. So until the supervisor waits for it, this one makes only
 * plain system calls, never reads errno, and gives up at the first failure.
 */
static int make_namespaces(void *data)
{
    struct head_start *start = data;
    eventfd_t count;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != start->supervisor ||
        unshare((int)(start->namespaces & ~(uint64_t)(CLONE_NEWUSER | CLONE_NEWPID))) < 0 ||
        syscall(SYS_read, start->planned, &count, sizeof count) < 0)
        return 1;
    start->init = sys_clone(CLONE_NEWPID | CLONE_PARENT, start->cgroup, &start->pidfd);
    /* Init's copy of the memory has the supervisor's stack, so it can go on from there. */
    if (start->init == 0)
        longjmp(start->caller, 1);
    return 0;
}

struct head_start *head_start_begin(uint64_t namespaces, struct arena *arena)
{
#ifdef HUTCH_SANITIZED /* A sanitizer cannot follow a process to another stack. */
    return NULL;
#endif
    struct cpus cpus;
    if (!cpus_find(&cpus))
        return NULL;
    struct head_start *start = arena_alloc(arena, sizeof *start);
    start->namespaces = namespaces;
    start->supervisor = getpid();
    start->init = -1;
    if ((start->planned = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (start->pid = clone(make_namespaces, start->stack + sizeof start->stack,
                            CLONE_NEWUSER | CLONE_VM | CLONE_FILES | SIGCHLD, start)) < 0) {
        fd_close(&start->planned);
        return NULL;
    }
    sched_setaffinity(start->pid, sizeof cpus.others, &cpus.others);
    return start;
}

static void reap(struct head_start *start)
{
    TEMP_FAILURE_RETRY(waitpid(start->pid, NULL, 0));
    start->pid = 0;
    fd_close(&start->planned);
}

pid_t head_start_clone(struct head_start *start, uint64_t namespaces, int cgroup, int *pidfd)
{
    if (!start || !start->pid)
        return -1;
    if (setjmp(start->caller))
        return 0;
    /* Init is to have the cpus that it would inherit from the supervisor. */
    cpu_set_t ours;
    start->cgroup = cgroup;
    if (namespaces != start->namespaces || sched_getaffinity(0, sizeof ours, &ours) < 0 ||
        sched_setaffinity(start->pid, sizeof ours, &ours) < 0 ||
        eventfd_write(start->planned, 1) < 0)
        kill(start->pid, SIGKILL);
    reap(start);
    if (start->init > 0)
        *pidfd = start->pidfd;
    return start->init;
}

void head_start_cancel(struct head_start *start)
{
    if (start && start->pid) {
        kill(start->pid, SIGKILL);
        reap(start);
    }
}
