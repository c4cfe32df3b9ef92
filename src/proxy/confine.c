/* The relay reads what the command sends, so it is left able to do nothing else. */
#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proxy/relay.h"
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

/*
 * The relay holds sockets of the host's network. With connect, or with sendto and MSG_FASTOPEN, it
 * could turn one of them to any address, so it has only write and splice to send with.
 */
static const struct sock_filter allowed_calls[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCHITECTURE, 1, 0),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),
    ALLOW(splice),
    ALLOW(read),
    ALLOW(write),
#ifdef SYS_poll
    ALLOW(poll),
#endif
    ALLOW(ppoll),
    ALLOW(accept4),
    ALLOW(recvmsg),
    ALLOW(shutdown),
    ALLOW(close),
    ALLOW(clock_gettime),
    ALLOW(brk),
    ALLOW(mmap),
    ALLOW(munmap),
    ALLOW(restart_syscall),
    ALLOW(exit_group),
    REQUIRE(SYS_setsockopt),
    LOAD(args[1]),
    REQUIRE(SOL_SOCKET),
    LOAD(args[2]),
    REQUIRE(SO_LINGER),
    RETURN(SECCOMP_RET_ALLOW),
};

/* A root that holds nothing of the user's and takes no mount to make, as in Chromium. */
static bool leave_files(struct error *error)
{
    return (chroot("/proc/self/fdinfo") == 0 && chdir("/") == 0) ||
           fail_errno(error, "give up the file system");
}

bool relay_confine(struct error *error)
{
    struct sock_fprog filter = {COUNT(allowed_calls), (struct sock_filter *)allowed_calls};
    return leave_files(error) && drop_privileges(error) && load_filter(&filter, NULL, error);
}
