/* The relay and the keeper read what the command sends, so they are left able to do nothing else.
 */
#include "proxy/confine.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/helper.h"
#include "sandbox/confine.h"

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "hutch runs on x86-64 and arm64"
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define REQUIRE(value)                                                                             \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(SECCOMP_RET_ERRNO | ENOSYS)
#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(SECCOMP_RET_ALLOW)

#ifndef SYS_poll
#define SYS_poll SYS_ppoll
#endif

#define LOAD_CALL                                                                                  \
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCHITECTURE, 1, 0),                    \
        RETURN(SECCOMP_RET_KILL_PROCESS), LOAD(nr)

/*
 * Both hold sockets of the host's network. With connect, or with sendto and MSG_FASTOPEN, they
 * could turn one of them to any address, so they have only write and splice to send with.
 */
#define COMMON_CALLS                                                                               \
    ALLOW(read), ALLOW(write), ALLOW(poll), ALLOW(ppoll), ALLOW(recvmsg), ALLOW(shutdown),         \
        ALLOW(close), ALLOW(clock_gettime), ALLOW(brk), ALLOW(mmap), ALLOW(munmap),                \
        ALLOW(restart_syscall), ALLOW(exit_group), REQUIRE(SYS_setsockopt), LOAD(args[1]),         \
        REQUIRE(SOL_SOCKET), LOAD(args[2]), REQUIRE(SO_LINGER), RETURN(SECCOMP_RET_ALLOW)

static const struct sock_filter relay_calls[] = {LOAD_CALL, ALLOW(splice), ALLOW(accept4),
                                                 COMMON_CALLS};

static const struct sock_filter keeper_calls[] = {
    LOAD_CALL,
    ALLOW(getrandom),
    ALLOW(getpid), /* by which OpenSSL notices a fork */
    ALLOW(futex),
    ALLOW(wait4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 4),
    LOAD(args[0]),
    REQUIRE(CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD), /* a plain fork */
    RETURN(SECCOMP_RET_ALLOW),
    COMMON_CALLS,
};

/* Joining another user's namespace cancels the parent-death signal, so it is asked for again. */
bool proxy_detach(const char *name, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || prctl(PR_SET_NAME, name) < 0 || setsid() < 0 ||
        chdir("/") < 0 || !helper_die_with_parent() || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(error, "detach from the caller");
    return true;
}

/* A root that holds nothing of the user's and takes no mount to make, as in Chromium. */
static bool leave_files(struct error *error)
{
    return (chroot("/proc/self/fdinfo") == 0 && chdir("/") == 0) ||
           fail_errno(error, "give up the file system");
}

static bool confine(const struct sock_filter *calls, size_t count, struct error *error)
{
    struct sock_fprog filter = {(unsigned short)count, (struct sock_filter *)calls};
    return leave_files(error) && drop_privileges(error) && load_filter(&filter, NULL, error);
}

bool relay_confine(struct error *error)
{
    return confine(relay_calls, COUNT(relay_calls), error);
}

bool keeper_confine(struct error *error)
{
    return confine(keeper_calls, COUNT(keeper_calls), error);
}
