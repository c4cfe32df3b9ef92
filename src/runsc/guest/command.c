/* A job's process in the guest, from its fork to the exec of its command. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/minmax.h"
#include "runsc/guest/guest.h"
#include "sandbox/confine.h"
#include "sandbox/sandbox.h"

struct command {
    const struct message *policy, *job;
    struct arena *arena;
    int tty, gate;
    struct job_setup setup;
};

static bool read_setup(struct command *command)
{
    const struct message *job = command->job;
    struct message setup = {command->arena, .fd_count = job->fd_count - WIRE_STREAMS};
    memcpy(setup.fds, job->fds + WIRE_STREAMS, setup.fd_count * sizeof *setup.fds);
    size_t size;
    const char *packet = read_all(command->arena, job->fds[WIRE_SETUP], MAX_MESSAGE_BYTES, &size);
    return packet && message_parse(&setup, packet, size) &&
           job_setup_unpack(&setup, &command->setup);
}

/* gVisor sees the user's files as those of its id 0. In here they are the user's again. */
static bool take_identity(struct command *command)
{
    unsigned uid = (unsigned)message_number(command->policy, "uid");
    unsigned gid = (unsigned)message_number(command->policy, "gid");
    struct arena *arena = command->arena;
    struct error ignored;
    return write_setting(AT_FDCWD, "/proc/self/uid_map", arena_printf(arena, "%u 0 1", uid)) &&
           write_setting(AT_FDCWD, "/proc/self/gid_map", arena_printf(arena, "%u 0 1", gid)) &&
           setresuid(uid, uid, uid) == 0 && drop_privileges(&ignored);
}

static bool start_session(struct command *command)
{
    const struct pty_setup *terminal = &command->setup.terminal;
    sigset_t none = {0};
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0 && setsid() >= 0 &&
           (command->tty < 0 || (ioctl(command->tty, TIOCSCTTY, 0) == 0 &&
                                 ioctl(command->tty, TCSETS, &terminal->modes) == 0 &&
                                 ioctl(command->tty, TIOCSWINSZ, &terminal->window) == 0));
}

/* Init keeps the first four numbers filled, so none of those that are moved lies in the way. */
static bool connect_streams(struct command *command)
{
    const int *fds = command->setup.fds;
    int count = fds[SCRIPT_FD] == FD_NONE ? SCRIPT_FD : JOB_FDS;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd < count; fd++)
        if (dup2(fds[fd] == FD_NONE       ? null
                 : fds[fd] == FD_TERMINAL ? command->tty
                                          : fds[fd],
                 fd) < 0)
            return false;
    return fd_close_others(count, &command->gate, 1);
}

static bool lower_limit(int resource, uint64_t soft, uint64_t hard)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_max = MIN(hard, limit.rlim_max);
    limit.rlim_cur = MIN(soft, limit.rlim_max);
    return setrlimit(resource, &limit) == 0;
}

static bool take_limits(struct command *command)
{
    uint64_t files = message_number(command->policy, "open-files");
    uint64_t size = message_number(command->policy, "file-size") ?: RLIM_INFINITY;
    umask(command->setup.inherited.mask);
    return lower_limit(RLIMIT_CORE, 0, 0) && lower_limit(RLIMIT_FSIZE, size, size) &&
           lower_limit(RLIMIT_NOFILE, files ?: command->setup.inherited.open_files,
                       files ?: RLIM_INFINITY);
}

/*
 * Nobody is there to hold fallocate to --disk, so it looks as it does on a file system without it,
 * and libraries write the blocks instead.
 */
static bool load_filters(struct command *command)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fallocate, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    size_t size = command->policy->size;
    struct sock_fprog own = {COUNT(code), code};
    struct sock_fprog asked = {
        (unsigned short)(size / sizeof *code),
        memcpy(arena_alloc(command->arena, size), command->policy->bytes, size)};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &own) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &asked) == 0;
}

static bool set_variables(struct command *command)
{
    clearenv();
    each (variable, &command->setup.env)
        if (putenv((char *)*variable) != 0)
            return false;
    return true;
}

static _Noreturn void refuse(const struct command *command, int step)
{
    write_all(command->gate, &(struct refusal){step, errno}, sizeof(struct refusal));
    _exit(EXIT_SETUP_FAILED);
}

void guest_command(const struct message *policy, const struct message *job, int tty)
{
    struct command command = {policy, job, job->arena, tty, job->fds[WIRE_GATE]};
    if (!read_setup(&command) || !take_identity(&command) || !start_session(&command) ||
        !connect_streams(&command) || !set_variables(&command))
        refuse(&command, REFUSED_SETUP);
    if (chdir(command.setup.cwd) < 0)
        refuse(&command, REFUSED_DIRECTORY);
    if (!take_limits(&command) || !load_filters(&command))
        refuse(&command, REFUSED_SETUP);

    *list_push(command.arena, &command.setup.argv) = NULL;
    execvp(command.setup.program, (char *const *)command.setup.argv.items);
    refuse(&command, REFUSED_EXEC);
}
