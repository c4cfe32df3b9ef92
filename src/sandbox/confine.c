#include "sandbox/confine.h"

#include <cap-ng.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/filter/filter.h"
#include "sandbox/network.h"

/* libcap-ng would first read /proc three times, under a pid that means another process there. */
static bool shrink_bounding_set(uint64_t kept, struct error *error)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        if (kept >> bit & 1 || prctl(PR_CAPBSET_DROP, bit) == 0)
            continue;
        int code = errno, bounded = prctl(PR_CAPBSET_READ, bit);
        if (bounded < 0 && errno == EINVAL && bit > CAP_AUDIT_READ)
            break; /* beyond this kernel's last */
        errno = code;
        if (bounded != 0)
            return fail_errno(error, "drop capability %u", bit);
    }
    return true;
}

/* The kernel empties the ambient set along with these. */
bool drop_capabilities(struct error *error)
{
    capng_setpid(0);
    capng_clear(CAPNG_SELECT_BOTH);
    if (capng_apply(CAPNG_SELECT_CAPS) < 0)
        return fail_errno(error, "drop the capabilities");
    return forbid_new_privileges(error);
}

bool drop_privileges(struct error *error)
{
    return shrink_bounding_set(0, error) && drop_capabilities(error);
}

/* What uid 0 has after exec is the bounding set and the inheritable one. */
bool keep_capabilities(uint64_t kept, uint64_t ambient, struct error *error)
{
    capng_setpid(gettid());
    if (capng_get_caps_process() < 0)
        return fail_errno(error, "read the capabilities");
    if (!shrink_bounding_set(kept, error))
        return false;
    for (unsigned bit = 0; bit < 64; bit++) {
        if (ambient >> bit & 1 &&
            (capng_have_capability(CAPNG_PERMITTED, bit) != 1 || prctl(PR_CAPBSET_READ, bit) != 1))
            ambient &= ~(UINT64_C(1) << bit);
        if (!(kept >> bit & 1) || ambient >> bit & 1)
            capng_update(ambient >> bit & 1 ? CAPNG_ADD : CAPNG_DROP, CAPNG_INHERITABLE, bit);
    }
    if (capng_apply(CAPNG_SELECT_CAPS) < 0)
        return fail_errno(error, "drop the inheritable capabilities");
    for (unsigned long bit = 0; bit < 64; bit++)
        if (ambient >> bit & 1 && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0, 0) < 0)
            return fail_errno(error, "pass on capability %lu", bit);
    return forbid_new_privileges(error);
}

bool forbid_new_privileges(struct error *error)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ||
           fail_errno(error, "forbid new privileges");
}

/* From <linux/landlock.h>, whose version in most distributions is older than these. */
enum {
    LANDLOCK_ASK_VERSION = 1 << 0,
    LANDLOCK_PATH_BENEATH = 1,
    LANDLOCK_REFER = 1 << 13,
    LANDLOCK_RESOLVE_UNIX = 1 << 16,
    LANDLOCK_ABSTRACT_UNIX = 1 << 0,
};

struct landlock_ruleset {
    uint64_t files, network, scoped;
};

struct __attribute__((packed)) landlock_path_rule {
    uint64_t allowed;
    int32_t folder;
};

int landlock_version(void)
{
    int version = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_ASK_VERSION);
    return version < 0 ? 0 : version;
}

/* Any ruleset about files also forbids moving them between folders, unless a rule allows it. */
static bool allow_moves(int ruleset)
{
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    struct landlock_path_rule rule = {LANDLOCK_REFER, root};
    return root >= 0 &&
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_BENEATH, &rule, 0) == 0;
}

/* A rule on a folder would hold for all that is in it, so the type is checked once more. */
static bool allow_sockets(int ruleset, const struct plan *plan)
{
    each (mount, &plan->mounts) {
        if (!(mount->flags & MOUNT_SOCKET))
            continue;
        scoped_fd socket = open(mount->dest, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct landlock_path_rule rule = {LANDLOCK_RESOLVE_UNIX, socket};
        struct stat status;
        if (socket < 0 || fstat(socket, &status) < 0 ||
            (S_ISSOCK(status.st_mode) &&
             syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_BENEATH, &rule, 0) < 0))
            return false;
    }
    return true;
}

/* Sockets that are bound inside stay in reach: Landlock exempts its own domain. */
bool fence_sockets(const struct plan *plan, struct error *error)
{
    if (plan->loosened.keep_unix_sockets)
        return true;
    int version = landlock_version();
    /* It is absent from the kernel, switched off, or refused by a container's filter. */
    if (version == 0 && errno != ENOSYS && errno != EOPNOTSUPP && errno != EPERM)
        return fail_errno(error, "ask for Landlock's version");

    struct landlock_ruleset handled = {0};
    /* Any rule about files forbids mounting too. */
    if (version >= LANDLOCK_FENCES_PATHS && !plan->nesting)
        handled.files = LANDLOCK_RESOLVE_UNIX | LANDLOCK_REFER;
    if (version >= LANDLOCK_FENCES_ABSTRACT && !has_own_network(plan))
        handled.scoped = LANDLOCK_ABSTRACT_UNIX;
    if (!handled.files && !handled.scoped)
        return true;

    scoped_fd ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || (handled.files && !(allow_moves(ruleset) && allow_sockets(ruleset, plan))) ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return fail_errno(error, "fence off the host's Unix sockets");
    return true;
}

/* Without this flag, kernels before 5.16 switch on mitigations that slow the command down. */
static const unsigned long filter_flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW;

struct sock_fprog without_referrals(const struct sock_fprog *filter, struct arena *arena)
{
    struct sock_fprog copy = {filter->len, arena_alloc(arena, filter->len * sizeof *copy.filter)};
    for (unsigned at = 0; at < copy.len; at++) {
        struct sock_filter op = filter->filter[at];
        uint32_t unheard = op.k & SECCOMP_RET_DATA;
        if (op.code == BPF_RET && op.k - unheard == SECCOMP_RET_USER_NOTIF)
            op.k = unheard == UNHEARD_PASSES ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | unheard;
        copy.filter[at] = op;
    }
    return copy;
}

static bool load_without_referrals(const struct sock_fprog *filter, struct error *error)
{
    scoped_arena scratch = {0};
    struct sock_fprog copy = without_referrals(filter, &scratch);
    return load_filter(&copy, NULL, error);
}

bool load_filter(const struct sock_fprog *filter, int *referrals, struct error *error)
{
    if (referrals) {
        /* From 5.19 on, a signal need not end a referred call that the supervisor has taken up. */
        const unsigned long listen = filter_flags | SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            killable = 1 << 5;
        *referrals = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen | killable, filter);
        if (*referrals < 0 && errno == EINVAL)
            *referrals = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen, filter);
        if (*referrals >= 0)
            return true;
        /* A filter around us may have the one listener. */
        return errno == EBUSY ? load_without_referrals(filter, error)
                              : fail_as(error, ERROR_FILTER, "load the seccomp filter");
    }
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter_flags, filter) == 0 ||
           fail_as(error, ERROR_FILTER, "load the seccomp filter");
}
