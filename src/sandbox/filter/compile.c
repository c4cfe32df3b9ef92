/* From the verdicts on system calls, and the checks of their arguments, to one BPF program. */
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/filter/bpf.h"
#include "sandbox/filter/calls.h"

_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "the low half of an argument comes first");

/* The kernel reads an int from the low half of a register, whatever is in the high one. */
#define LOW(argument) (offsetof(struct seccomp_data, args) + (argument) * sizeof(uint64_t))
#define HIGH(argument) (LOW(argument) + sizeof(uint32_t))

static bpf_label if_equal(struct bpf *bpf, uint32_t word, uint32_t value, bpf_label then,
                          bpf_label otherwise)
{
    return bpf_load(bpf, word, bpf_if(bpf, BPF_JEQ, value, then, otherwise));
}

static bpf_label if_any_bit(struct bpf *bpf, uint32_t word, uint32_t bits, bpf_label then,
                            bpf_label otherwise)
{
    return bpf_load(bpf, word, bpf_if(bpf, BPF_JSET, bits, then, otherwise));
}

static bpf_label refer(struct bpf *bpf, uint16_t unheard)
{
    return bpf_return(bpf, SCMP_ACT_NOTIFY | unheard);
}

/* Some families, such as vsock, pay no heed to network namespaces. */
static bpf_label check_family(struct bpf *bpf, bpf_label pass, bpf_label deny)
{
    bpf_label netlink = if_equal(bpf, LOW(2), NETLINK_ROUTE, pass, deny);
    bpf_label next = bpf_if(bpf, BPF_JEQ, AF_NETLINK, netlink, deny);
    next = bpf_if(bpf, BPF_JEQ, AF_INET6, pass, next);
    next = bpf_if(bpf, BPF_JEQ, AF_INET, pass, next);
    return if_equal(bpf, LOW(0), AF_UNIX, pass, next);
}

/* No option lets these through. */
static bpf_label check_ioctl(struct bpf *bpf, bpf_label pass, bpf_label deny)
{
    /* FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE are fallocate by another way. */
    static const uint32_t reserving[] = {0x40305828, 0x4030582a, 0x40305839};
    for (size_t i = 0; i < COUNT(reserving); i++)
        pass = bpf_if(bpf, BPF_JEQ, reserving[i], bpf_return(bpf, SCMP_ACT_ERRNO(ENOTTY)), pass);
    /* These type into a terminal. */
    return if_equal(bpf, LOW(1), TIOCSTI, deny, bpf_if(bpf, BPF_JEQ, TIOCLINUX, deny, pass));
}

/* nosuid holds only inside. Not referred, because under --why these calls are waved through. */
static bpf_label check_mode(struct bpf *bpf, const char *name, bpf_label pass)
{
    static const struct {
        const char *name;
        unsigned mode, flags; /* arguments; with flags, the mode counts only for a new file */
    } calls[] = {{"chmod", 1},    {"fchmod", 1},  {"creat", 1},   {"mknod", 1},
                 {"fchmodat", 2}, {"mknodat", 2}, {"open", 2, 1}, {"openat", 3, 2}};
    /* A write clears the bits of a file that has them, but a write through a mapping does not. */
    if (same(name, "mmap") && pass == bpf_return(bpf, SCMP_ACT_ALLOW)) {
        bpf_label if_shared = bpf_if(bpf, BPF_JSET, MAP_SHARED, refer(bpf, UNHEARD_PASSES), pass);
        return if_any_bit(bpf, LOW(3), MAP_ANONYMOUS, pass, if_shared);
    }
    for (size_t i = 0; i < COUNT(calls); i++) {
        if (!same(name, calls[i].name))
            continue;
        bpf_label refuse = bpf_return(bpf, SCMP_ACT_ERRNO(EPERM));
        bpf_label check = if_any_bit(bpf, LOW(calls[i].mode), S_ISUID | S_ISGID, refuse, pass);
        const uint32_t creating = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
        return calls[i].flags ? if_any_bit(bpf, LOW(calls[i].flags), creating, check, pass) : check;
    }
    return pass;
}

/*
 * Each change to a repository starts with a lock file, and hardly anything else is opened the way
 * that git opens one. So the supervisor can name a refused change, and other calls pay nothing.
 */
static bpf_label check_lock_file(struct bpf *bpf, bpf_label pass)
{
    bpf_label if_mode = if_equal(bpf, LOW(3), 0666, refer(bpf, UNHEARD_PASSES), pass);
    return if_any_bit(bpf, LOW(2), O_EXCL, bpf_if(bpf, BPF_JSET, O_RDWR, if_mode, pass), pass);
}

/* Git exits with 128, or a fetch with 255, where it cannot get as far as the lock. */
static bpf_label check_fatal_exit(struct bpf *bpf, bpf_label pass)
{
    bpf_label referred = refer(bpf, UNHEARD_PASSES);
    return if_equal(bpf, LOW(0), 128, referred, if_equal(bpf, LOW(0), 255, referred, pass));
}

/* The sandbox has one user and one group, and no device can be made in it. */
static bpf_label pretend_root(struct bpf *bpf, const char *name, bpf_label pass)
{
    bpf_label done = bpf_return(bpf, SCMP_ACT_ERRNO(0));
    /* useradd and su do without auditing only if the kernel seems to lack it. */
    if (same(name, "socket")) {
        bpf_label absent = bpf_return(bpf, SCMP_ACT_ERRNO(EPROTONOSUPPORT));
        bpf_label if_audit = if_equal(bpf, LOW(2), NETLINK_AUDIT, absent, pass);
        return if_equal(bpf, LOW(0), AF_NETLINK, if_audit, pass);
    }
    /* Of the types that mknod takes, the two kinds of device alone have this bit. */
    if (starts_with(name, "mknod"))
        return if_any_bit(bpf, LOW(same(name, "mknod") ? 1 : 2), S_IFCHR, done, pass);
    return is_one_of(name, "chown lchown fchown fchownat setuid setreuid setresuid setfsuid setgid "
                           "setregid setresgid setfsgid setgroups capset")
               ? done
               : pass;
}

/* `pass` leads to the call's verdict. */
static bpf_label check_arguments(struct bpf *bpf, const struct filter_request *request,
                                 const struct call *call, bpf_label pass)
{
    const uint32_t namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID |
                                CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
    bpf_label deny = refer(bpf, EPERM);
    if (same(call->name, "clone") && !call->by_request && !request->nesting)
        return if_any_bit(bpf, LOW(0), namespaces, deny, pass);
    if (same(call->name, "socket") && !call->by_request)
        return check_family(bpf, pass, deny);
    if (same(call->name, "socketpair") && !call->by_request)
        return if_equal(bpf, LOW(0), AF_UNIX, pass, deny);

    if (same(call->name, "openat") && !call->by_request && !request->report_paths)
        return check_lock_file(bpf, pass);
    if (same(call->name, "exit_group") && !call->by_request && !request->report_paths)
        return check_fatal_exit(bpf, pass);
    if (same(call->name, "ioctl"))
        return check_ioctl(bpf, pass, deny);

    /* Once ours were closed, a listener of the command's own could wave referred calls through. */
    if (same(call->name, "seccomp") && !request->may_listen)
        return if_any_bit(bpf, LOW(1), SECCOMP_FILTER_FLAG_NEW_LISTENER,
                          bpf_return(bpf, SCMP_ACT_ERRNO(EBUSY)), pass);

    /* Reported as a success: ssh-agent and the sanitizers stop if they cannot set it to 0. */
    if (same(call->name, "setrlimit") && request->fixed_core_limit)
        return if_equal(bpf, LOW(0), RLIMIT_CORE, bpf_return(bpf, SCMP_ACT_ERRNO(0)), pass);
    if (same(call->name, "prlimit64") && request->fixed_core_limit) {
        bpf_label ignore = bpf_return(bpf, SCMP_ACT_ERRNO(0));
        bpf_label if_set =
            if_equal(bpf, LOW(2), 0, if_equal(bpf, HIGH(2), 0, pass, ignore), ignore);
        return if_equal(bpf, LOW(1), RLIMIT_CORE, if_set, pass);
    }
    return pass;
}

static bpf_label verdict_of(struct bpf *bpf, const struct filter_request *request,
                            const struct call *call)
{
    if (call->verdict == CALL_ABSENT)
        return bpf_return(bpf, SCMP_ACT_ERRNO(ENOSYS));
    if (call->verdict == CALL_DENY || call->verdict == CALL_DECLINE)
        return refer(bpf, call->verdict == CALL_DENY ? EPERM : ENOSYS);
    /* With no supervisor to narrow the mask, the command keeps the one that it has. */
    if (request->fixed_affinity && same(call->name, "sched_setaffinity"))
        return refer(bpf, 0);
    bool is_reported =
        call->verdict == CALL_PATHS &&
        (request->report_paths || (request->report_renames && starts_with(call->name, "rename")));
    return is_reported || call->verdict == CALL_INSPECT ? refer(bpf, UNHEARD_PASSES)
                                                        : bpf_return(bpf, SCMP_ACT_ALLOW);
}

bool filter_compile(struct arena *arena, const struct filter_request *request,
                    uint32_t architecture, struct sock_fprog *filter, struct error *error)
{
    enum { BEYOND = 512 }; /* stands for every number from here on */
    call_list calls = {0};
    if (!list_calls(arena, request, &calls, error))
        return false;
    bool has_mode_check = checks_modes(request, &calls);

    struct bpf *bpf = arena_alloc(arena, sizeof *bpf);
    bpf->start = BPF_MAXINSNS;
    bpf_label kill = bpf_return(bpf, SCMP_ACT_KILL_PROCESS), targets[BEYOND + 1];
    for (size_t number = 0; number <= BEYOND; number++)
        targets[number] = bpf_return(bpf, SCMP_ACT_ERRNO(ENOSYS));
    each (call, &calls) {
        /* A call that libseccomp has no name for is new enough to have one number everywhere. */
        int number = seccomp_syscall_resolve_name_arch(architecture, call->name);
        number = number == __NR_SCMP_ERROR ? call->number : number;
        if (number >= BEYOND)
            return fail(error, "the system call %s has too high a number", call->name);
        if (number < 0)
            continue;
        bpf_label pass = check_arguments(bpf, request, call, verdict_of(bpf, request, call));
        if (request->pretends_root && call->verdict != CALL_DENY)
            pass = pretend_root(bpf, call->name, pass);
        targets[number] = has_mode_check ? check_mode(bpf, call->name, pass) : pass;
    }

    bpf_label next = bpf_switch(bpf, targets, 0, COUNT(targets));
    /* x32 differs from x86-64 only by a bit in the number. A tracer skips a call with -1. */
    if (architecture == SCMP_ARCH_X86_64)
        next = bpf_if(bpf, BPF_JGE, 1 << 30, bpf_if(bpf, BPF_JEQ, UINT32_MAX, next, kill), next);
    next = bpf_load(bpf, offsetof(struct seccomp_data, nr), next);
    if_equal(bpf, offsetof(struct seccomp_data, arch), architecture, next, kill);
    *filter = (struct sock_fprog){BPF_MAXINSNS - bpf->start, bpf->code + bpf->start};
    return true;
}

const char *filter_key(struct arena *arena, const struct filter_request *request)
{
    struct buffer key = {.arena = arena};
    buffer_printf(&key, "%d%d%d%d%d", request->acts_as_root, request->fixed_affinity,
                  request->fixed_core_limit, request->report_paths, request->report_renames);
    if (request->pretends_root)
        buffer_add_text(&key, " root");
    if (request->nesting)
        buffer_add_text(&key, " nesting");
    if (request->may_listen)
        buffer_add_text(&key, " listening");
    for (size_t i = 0; i < request->rule_count; i++)
        buffer_printf(&key, " %c%s", request->rules[i].allow ? '+' : '-', request->rules[i].name);
    return buffer_text(&key);
}
