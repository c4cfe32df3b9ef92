#include "base/helper.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"

/* The one message from a helper. The returned data follows it. */
struct answer {
    bool succeeded;
    struct error error;
};

static bool pass_answer(int socket, struct answer *answer, const struct helper_task *task,
                        bool sending)
{
    struct iovec parts[] = {{answer, sizeof *answer}, {task->data, task->returned_size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT(parts)};
    ssize_t size =
        sending ? sendmsg(socket, &message, MSG_NOSIGNAL) : recvmsg(socket, &message, MSG_DONTWAIT);
    return size == (ssize_t)(sizeof *answer + task->returned_size);
}

bool helper_die_with_parent(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

/* Only the soft limit moves, because a helper may start a sandbox that has limits of its own. */
static bool lower_limit(int resource, uint64_t most)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 &&
           setrlimit(resource, &(struct rlimit){MIN(most, limit.rlim_cur), limit.rlim_max}) == 0;
}

static bool set_limits(const struct helper_task *task)
{
#ifndef HUTCH_SANITIZED /* A sanitizer allocates terabytes that it never touches. */
    if (task->memory && !lower_limit(RLIMIT_DATA, task->memory))
        return false;
#endif
    if (!lower_limit(RLIMIT_CORE, 0))
        return false;
    if (!task->deadline)
        return true;

    /* The helper's own timer ends it, so a parent's loop has only a descriptor to watch. */
    int64_t left = MAX(task->deadline - clock_now(), MILLISECOND);
    struct itimerval timer = {.it_value = {left / SECOND, left % SECOND / 1000}};
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    return signal(SIGALRM, SIG_DFL) != SIG_ERR && sigprocmask(SIG_UNBLOCK, &alarm, NULL) == 0 &&
           setitimer(ITIMER_REAL, &timer, NULL) == 0;
}

static bool set_up_function(const struct helper_task *task, int socket)
{
    int kept[MAX_HELPER_FDS + 2] = {STDERR_FILENO, socket};
    for (size_t i = 0; i < task->fd_count; i++)
        kept[i + 2] = task->fds[i];
    for (char **variable = environ; !task->keeps_environment && variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    return fd_close_others(0, kept, task->fd_count + 2);
}

/* In a new user namespace the helper is not uid 0, so only ambient capabilities outlast exec. */
static bool make_capabilities_ambient(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < COUNT(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) < 0)
        return false;
    unsigned long raised = 0;
    while (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, raised, 0, 0) == 0)
        raised++;
    return raised > CAP_AUDIT_READ;
}

/* Every descriptor is first moved above the numbers that are wanted, so none is overwritten. */
static bool renumber(const struct helper_task *task, int *socket)
{
    int count = (int)task->fd_count, moved[MAX_HELPER_FDS];
    int spare = fcntl(*socket, F_DUPFD_CLOEXEC, count);
    if (spare < 0)
        return false;
    *socket = spare;
    for (int i = 0; i < count; i++) {
        int fd = task->fds[i] < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : task->fds[i];
        if ((moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, count)) < 0)
            return false;
    }
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    return fd_close_others(count, socket, 1);
}

static bool set_up_program(const struct helper_task *task, int *socket)
{
    sigset_t none;
    sigemptyset(&none);
    return (!(task->namespaces & CLONE_NEWUSER) || make_capabilities_ambient()) &&
           renumber(task, socket) && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static _Noreturn void be_helper(const struct helper_task *task, int socket)
{
    struct answer answer = {0};
    bool ready = helper_die_with_parent() && set_limits(task) &&
                 (task->function ? set_up_function(task, socket) : set_up_program(task, &socket));
    /* A parent that died before the signal was asked for has left the socket hung up. */
    if (ready && poll(&(struct pollfd){.fd = socket}, 1, 0) > 0)
        _exit(EXIT_SETUP_FAILED);
    if (ready && !task->function)
        execve(task->program ?: "/proc/self/exe", task->argv, task->env);
    answer.succeeded = ready && task->function ? task->function(task->data, &answer.error)
                                               : fail_errno(&answer.error, "start %s", task->name);
    pass_answer(socket, &answer, task, true);
    _exit(answer.succeeded ? 0 : EXIT_SETUP_FAILED);
}

bool helper_start(struct helper *helper, const struct helper_task *task, struct error *error)
{
    *helper = (struct helper){*task, .fd = -1, .answer = -1};
    int ends[2];
    errno = EMFILE;
    if (task->fd_count > MAX_HELPER_FDS ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "start %s", task->name);
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];

    /* A program answers with its status alone, which is lost while SIGCHLD is ignored. */
    if (!task->function)
        signal(SIGCHLD, SIG_DFL);
    pid_t pid = sys_clone((uint64_t)task->namespaces, -1, &helper->fd);
    if (pid < 0)
        return fail_errno(error, "start %s", task->name);
    if (pid == 0)
        be_helper(task, theirs);
    helper->pid = pid;
    helper->answer = fd_take(&ours);
    return true;
}

static bool ends_by(const struct helper *helper, int64_t moment)
{
    struct pollfd end = {.fd = helper->fd, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&end, 1, clock_poll_timeout(moment))) != 0;
}

bool helper_has_ended(const struct helper *helper)
{
    return ends_by(helper, 0);
}

static void reap(struct helper *helper)
{
    helper->status = SIGKILL; /* If SIGCHLD is ignored, the kernel keeps no status. */
    TEMP_FAILURE_RETRY(waitpid(helper->pid, &helper->status, 0));
    helper->pid = 0;
    fd_close(&helper->fd);
}

bool helper_wait(struct helper *helper, struct error *error)
{
    const struct helper_task *task = &helper->task;
    /* PID 1 of a namespace, or a stopped process, does not die of its own timer. */
    bool late = task->deadline && !ends_by(helper, task->deadline);
    if (late)
        sys_pidfd_send_signal(helper->fd, SIGKILL);
    reap(helper);

    struct answer answer;
    scoped_fd socket = fd_take(&helper->answer);
    if (pass_answer(socket, &answer, task, false)) {
        if (!answer.succeeded)
            *error = answer.error;
        return answer.succeeded;
    }
    int status = helper->status;
    if (late || (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM))
        return fail(error, "%s took too long", task->name);
    if (WIFSIGNALED(status))
        return fail(error, "%s was killed by signal %d", task->name, WTERMSIG(status));
    return (!task->function && status == 0) ||
           fail(error, "%s exited with %d", task->name, WEXITSTATUS(status));
}

void helper_stop(struct helper *helper)
{
    if (!helper->pid)
        return;
    sys_pidfd_send_signal(helper->fd, SIGKILL);
    reap(helper);
    fd_close(&helper->answer);
}

bool helper_run(const struct helper_task *task, struct error *error)
{
    struct helper helper;
    return helper_start(&helper, task, error) && helper_wait(&helper, error);
}
