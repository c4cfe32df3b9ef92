#include "supervise/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/text.h"
#include "limits/watch/affinity.h"
#include "spec/units.h"

/* The link that leads to one of the caller's open files. */
struct fd_link {
    char path[48];
};

static struct fd_link link_to(const struct seccomp_notif *call, unsigned argument)
{
    struct fd_link link;
    snprintf(link.path, sizeof link.path, "/proc/%u/fd/%d", call->pid,
             (int)call->data.args[argument]);
    return link;
}

/* The kernel applies RLIMIT_FSIZE only to a call that changes the file's size. */
static int inspect_fallocate(struct referrals *referrals, const struct seccomp_notif *call,
                             struct result *result)
{
    int mode = (int)call->data.args[1];
    int64_t offset = (int64_t)call->data.args[2], size = (int64_t)call->data.args[3];
    if (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE) ||
        offset < 0 || size <= 0)
        return LET_THROUGH;

    uint64_t most = referrals->plan->limits.file_size, end = (uint64_t)offset + (uint64_t)size;
    if (most && mode & FALLOC_FL_KEEP_SIZE && end > most) {
        struct arena *arena = result->arena;
        result_block(result, WALL_DISK, arena_printf(arena, "limit %s", format_size(arena, most)),
                     arena_printf(arena, "--file-size %s", format_size(arena, end)));
        return EFBIG;
    }
    bool is_allowed;
    if (!limits_judge_reserving(referrals->limits, link_to(call, 0).path, offset, size,
                                referrals->asked, &is_allowed))
        return ASK_AGAIN;
    return is_allowed ? LET_THROUGH : ENOSPC;
}

/* For root. A mapping that is read-only now can be made writable, if the descriptor is. */
static int inspect_mmap(struct referrals *referrals, const struct seccomp_notif *call,
                        struct result *result)
{
    (void)referrals;
    struct fd_link link = link_to(call, 4);
    struct stat access, file;
    if (lstat(link.path, &access) < 0 || !(access.st_mode & S_IWUSR) || stat(link.path, &file) < 0)
        return LET_THROUGH;
    /* Without the right to execute, the setgid bit grants nothing. */
    if (!(file.st_mode & S_ISUID) && ~file.st_mode & (S_ISGID | S_IXGRP) &&
        getxattr(link.path, "security.capability", NULL, 0) <= 0)
        return LET_THROUGH;
    const char *path = read_link(result->arena, AT_FDCWD, link.path);
    result_block(result, WALL_SYSCALL,
                 arena_printf(result->arena, "mmap, to write to the privileged program %s",
                              path ?: link.path),
                 NULL);
    return EPERM;
}

/* The number that a thread has in its own pid namespace, or 0. */
static pid_t number_inside(struct arena *arena, const char *thread)
{
    const char *status =
        read_file(arena, AT_FDCWD, arena_printf(arena, "/proc/%s/status", thread), MIB, NULL);
    char *line = status ? strstr(status, "\nNSpid:") : NULL;
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}

/* Our number for the thread that the caller names, or 0 if it is not of the caller's process. */
static pid_t find_thread(pid_t caller, pid_t named)
{
    scoped_arena arena = {0};
    if (named == 0 || number_inside(&arena, arena_printf(&arena, "%d", caller)) == named)
        return caller;
    string_list threads = {0};
    list_directory(&arena, AT_FDCWD, arena_printf(&arena, "/proc/%d/task", caller), &threads);
    /* The newest thread is the likeliest, as in pthread_create. */
    for (size_t i = threads.count; i-- > 0;)
        if (number_inside(&arena, threads.items[i]) == named)
            return (pid_t)strtol(threads.items[i], NULL, 10);
    return 0;
}

/*
 * The mask is cut down to the sandbox's cpus, as a cpuset would do. It is set from here, because
 * the caller could change its copy between our look and the kernel's.
 */
static int inspect_affinity(struct referrals *referrals, const struct seccomp_notif *call,
                            struct result *result)
{
    struct affinity wanted = {0};
    size_t size = MIN((uint32_t)call->data.args[1], sizeof wanted.mask);
    struct iovec here = {wanted.mask, size}, there = {(void *)call->data.args[2], size};
    if (process_vm_readv((pid_t)call->pid, &here, 1, &there, 1, 0) < 0)
        return errno;
    if (CPU_COUNT_S(sizeof wanted.mask, wanted.mask) == 0)
        return EINVAL;

    CPU_AND_S(sizeof wanted.mask, wanted.mask, wanted.mask,
              limits_affinity(referrals->limits)->mask);
    pid_t thread = find_thread((pid_t)call->pid, (pid_t)call->data.args[0]);
    if (thread && CPU_COUNT_S(sizeof wanted.mask, wanted.mask))
        return sched_setaffinity(thread, sizeof wanted.mask, wanted.mask) < 0 ? errno : 0;
    result_block(result, WALL_SYSCALL,
                 thread ? "sched_setaffinity, to cpus that the sandbox lacks"
                        : "sched_setaffinity, for another process",
                 "--cpus none");
    return thread ? EINVAL : EPERM;
}

/*
 * Only one user and one group exist inside, and the kernel answers any other with EINVAL. Tools
 * expect EPERM, as a user gets outside. Where the call would have worked there, a note says so.
 */
static int change_owner(const struct plan *plan, uid_t uid, gid_t gid, struct result *result)
{
    enum { UNMAPPED = 65534 }; /* how a file's other owners and groups appear inside */
    bool keeps_user = uid == (uid_t)-1 || uid == plan->identity.uid;
    if (keeps_user && (gid == (gid_t)-1 || gid == plan->identity.gid))
        return LET_THROUGH;

    if (plan->caller.uid == 0)
        result_note(result, "A file was not given to another user or group, because the sandbox "
                            "has only one of each.");
    /* A file of the user's with a group that is not mapped has one of the user's other groups. */
    else if (keeps_user && (group_member(gid) || (gid == UNMAPPED && uid != (uid_t)-1)))
        result_note(result, "A file did not get one of your other groups, because the sandbox has "
                            "only your main one. Run chgrp outside.");
    return EPERM;
}

/* Such a process has other ids. Its user namespace is not a child of ours, but a grandchild. */
static bool is_nested(const struct seccomp_notif *call)
{
    scoped_arena arena = {0};
    scoped_fd own = open(arena_printf(&arena, "/proc/%u/ns/user", call->pid), O_RDONLY | O_CLOEXEC);
    scoped_fd parent = ioctl(own, NS_GET_PARENT);
    struct stat above, ours;
    return fstat(parent, &above) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
           above.st_ino != ours.st_ino;
}

static int inspect_chown(struct referrals *referrals, const struct seccomp_notif *call,
                         struct result *result)
{
    if (referrals->plan->nesting && is_nested(call))
        return LET_THROUGH;
    const __u64 *ids = &call->data.args[call->data.nr == SYS_fchownat ? 2 : 1];
    return change_owner(referrals->plan, (uid_t)ids[0], (gid_t)ids[1], result);
}

inspector *find_inspector(int number)
{
    switch (number) {
    case SYS_fallocate:
        return inspect_fallocate;
    case SYS_mmap:
        return inspect_mmap;
    case SYS_sched_setaffinity:
        return inspect_affinity;
#ifdef SYS_chown
    case SYS_chown:
    case SYS_lchown:
#endif
    case SYS_fchown:
    case SYS_fchownat:
        return inspect_chown;
    default:
        return NULL;
    }
}
