/*
 * A filter is two programs, joined. libseccomp makes the first, which kills foreign ABIs, refuses
 * certain arguments, and lets the rest go on to the allowlist.
 */
#include "sandbox/filter/compile.h"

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
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/filter/allowlist.h"

/* Keeps the first failure, so that a list of rules reads as one. */
struct builder {
    scmp_filter_ctx context;
    int failure;
};

static void check(struct builder *builder, int outcome)
{
    if (outcome < 0 && !builder->failure)
        builder->failure = -outcome;
}

static struct builder begin(uint32_t otherwise, uint32_t architecture)
{
    struct builder builder = {.context = seccomp_init(otherwise)};
    if (architecture != SCMP_ARCH_NATIVE && architecture != seccomp_arch_native()) {
        check(&builder, seccomp_arch_add(builder.context, architecture));
        check(&builder, seccomp_arch_remove(builder.context, SCMP_ARCH_NATIVE));
    }
    check(&builder,
          seccomp_attr_set(builder.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    return builder;
}

static bool finish(struct builder *builder, struct arena *arena, struct buffer *code,
                   struct error *error)
{
    scoped_fd file = memfd_create("filter", MFD_CLOEXEC);
    check(builder, file < 0 ? -errno : seccomp_export_bpf(builder->context, file));
    seccomp_release(builder->context);

    size_t size = 0;
    const char *bytes = NULL;
    errno = builder->failure;
    if (builder->failure || lseek(file, 0, SEEK_SET) < 0 ||
        !(bytes = read_all(arena, file, BPF_MAXINSNS * sizeof(struct sock_filter), &size)))
        return fail_errno(error, "compile the system call filter");
    buffer_add(code, bytes, size);
    return true;
}

#define REFUSE(builder, action, call, ...)                                                         \
    check(builder, seccomp_rule_add((builder)->context, action, call,                              \
                                    sizeof((struct scmp_arg_cmp[]){__VA_ARGS__}) /                 \
                                        sizeof(struct scmp_arg_cmp),                               \
                                    __VA_ARGS__))

/* The kernel reads an int from the low half of a register, whatever is in the high one. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)
#define HAS_FLAG(argument, flag) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, flag, flag)

static void refuse_namespaces(struct builder *builder)
{
    static const uint64_t flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWNET,   CLONE_NEWPID,
                                     CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    for (size_t i = 0; i < COUNT(flags); i++)
        REFUSE(builder, SCMP_ACT_NOTIFY, SCMP_SYS(clone), HAS_FLAG(0, flags[i]));
}

/* Some families, such as vsock, pay no heed to network namespaces. */
static void refuse_families(struct builder *builder, int call)
{
    for (uint64_t family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            REFUSE(builder, SCMP_ACT_NOTIFY, call, SCMP_A0(SCMP_CMP_EQ, family));
    REFUSE(builder, SCMP_ACT_NOTIFY, call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    REFUSE(builder, SCMP_ACT_NOTIFY, call, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
           SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
}

static bool is_checked(const call_list *calls, const char *name)
{
    return !find_call(calls, name)->by_request;
}

/* nosuid holds only inside. Not referred, because under --why these calls are waved through. */
static void refuse_mode_bit(struct builder *builder, uint64_t bit)
{
    const uint32_t refusal = SCMP_ACT_ERRNO(EPERM);
    const int second[] = {SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(creat), SCMP_SYS(mknod)};
    const int third[] = {SCMP_SYS(fchmodat), SCMP_SYS(mknodat)};
    const uint64_t creating[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};
    for (size_t i = 0; i < COUNT(second); i++)
        REFUSE(builder, refusal, second[i], HAS_FLAG(1, bit));
    for (size_t i = 0; i < COUNT(third); i++)
        REFUSE(builder, refusal, third[i], HAS_FLAG(2, bit));
    for (size_t i = 0; i < COUNT(creating); i++) {
        REFUSE(builder, refusal, SCMP_SYS(open), HAS_FLAG(1, creating[i]), HAS_FLAG(2, bit));
        REFUSE(builder, refusal, SCMP_SYS(openat), HAS_FLAG(2, creating[i]), HAS_FLAG(3, bit));
    }
}

static void refuse_arguments(struct builder *builder, const struct filter_request *request,
                             const call_list *calls)
{
    if (is_checked(calls, "clone"))
        refuse_namespaces(builder);
    if (is_checked(calls, "socket"))
        refuse_families(builder, SCMP_SYS(socket));
    if (is_checked(calls, "socketpair"))
        REFUSE(builder, SCMP_ACT_NOTIFY, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX));

    if (request->acts_as_root && is_checked(calls, "chmod")) {
        refuse_mode_bit(builder, S_ISUID);
        refuse_mode_bit(builder, S_ISGID);
    }

    /* These type into a terminal. No option lets them through. */
    REFUSE(builder, SCMP_ACT_NOTIFY, SCMP_SYS(ioctl), INT_IS(1, TIOCSTI));
    REFUSE(builder, SCMP_ACT_NOTIFY, SCMP_SYS(ioctl), INT_IS(1, TIOCLINUX));

    /* Once ours were closed, a listener of the command's own could wave referred calls through. */
    REFUSE(builder, SCMP_ACT_ERRNO(EBUSY), SCMP_SYS(seccomp),
           HAS_FLAG(1, SECCOMP_FILTER_FLAG_NEW_LISTENER));

    /* Reported as a success: ssh-agent and the sanitizers stop if they cannot set it to 0. */
    if (request->fixed_core_limit) {
        REFUSE(builder, SCMP_ACT_ERRNO(0), SCMP_SYS(setrlimit), INT_IS(0, RLIMIT_CORE));
        REFUSE(builder, SCMP_ACT_ERRNO(0), SCMP_SYS(prlimit64), INT_IS(1, RLIMIT_CORE),
               SCMP_A2(SCMP_CMP_NE, 0));
    }
}

bool filter_compile(struct arena *arena, const struct filter_request *request,
                    uint32_t architecture, struct sock_fprog *filter, struct error *error)
{
    call_list calls = {0};
    struct buffer code = {.arena = arena};
    if (!list_calls(arena, request, &calls, error))
        return false;

    /* Otherwise libseccomp asks the kernel that compiles, which need not be the one that runs. */
    seccomp_api_set(6);
    struct builder arguments = begin(SCMP_ACT_ALLOW, architecture);
    refuse_arguments(&arguments, request, &calls);
    if (!finish(&arguments, arena, &code, error))
        return false;
    size_t joint = code.size / sizeof *filter->filter;

    if (!add_allowlist(&code, &calls, request->report_paths, architecture, error))
        return false;

    filter->filter = (void *)code.bytes;
    filter->len = (unsigned short)(code.size / sizeof *filter->filter);
    for (size_t at = 0; at < joint; at++)
        if (filter->filter[at].code == (BPF_RET | BPF_K) && filter->filter[at].k == SCMP_ACT_ALLOW)
            filter->filter[at] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, joint - at - 1);
    return true;
}

const char *filter_key(struct arena *arena, const struct filter_request *request)
{
    struct buffer key = {.arena = arena};
    buffer_printf(&key, "%d%d%d%d", request->acts_as_root, request->fixed_affinity,
                  request->fixed_core_limit, request->report_paths);
    for (size_t i = 0; i < request->rule_count; i++)
        buffer_printf(&key, " %c%s", request->rules[i].allow ? '+' : '-', request->rules[i].name);
    return buffer_text(&key);
}
