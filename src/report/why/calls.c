/* Which paths a system call names, and what it means to do to them. */
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "report/why/why.h"

enum { CWD = -1, PAGE = 4096 };

/* Where the intent comes from, if not from the call's name. */
enum detail { FOLLOWS, NO_FOLLOW, OPEN_FLAGS, OPEN_HOW, AT_FLAGS };

/* Numbers other than the call's are positions among its arguments. */
struct signature {
    int call, dir, path;
    enum intent intent;
    enum detail detail;
    int flags;
};

/* A call that names two paths has two rows. */
static const struct signature signatures[] = {
    {SYS_openat, 0, 1, INTENT_READ, OPEN_FLAGS, 2},
    {SYS_openat2, 0, 1, INTENT_READ, OPEN_HOW, 2},
    {SYS_newfstatat, 0, 1, INTENT_READ, AT_FLAGS, 3},
    {SYS_statx, 0, 1, INTENT_READ, AT_FLAGS, 2},
    {SYS_faccessat, 0, 1, INTENT_READ},
    {SYS_faccessat2, 0, 1, INTENT_READ, AT_FLAGS, 3},
    {SYS_readlinkat, 0, 1, INTENT_READ, NO_FOLLOW},
    {SYS_execve, CWD, 0, INTENT_READ},
    {SYS_execveat, 0, 1, INTENT_READ},
    {SYS_connect, CWD, 1, INTENT_CONNECT},
    {SYS_chdir, CWD, 0, INTENT_READ},
    {SYS_truncate, CWD, 0, INTENT_CHANGE},
    {SYS_fchmodat, 0, 1, INTENT_CHANGE},
    {SYS_mkdirat, 0, 1, INTENT_CREATE, NO_FOLLOW},
    {SYS_symlinkat, 1, 2, INTENT_CREATE, NO_FOLLOW},
    {SYS_linkat, 0, 1, INTENT_READ, NO_FOLLOW},
    {SYS_linkat, 2, 3, INTENT_CREATE, NO_FOLLOW},
    {SYS_unlinkat, 0, 1, INTENT_REMOVE, NO_FOLLOW},
    {SYS_renameat, 0, 1, INTENT_REMOVE, NO_FOLLOW},
    {SYS_renameat, 2, 3, INTENT_WRITE, NO_FOLLOW},
    {SYS_renameat2, 0, 1, INTENT_REMOVE, NO_FOLLOW},
    {SYS_renameat2, 2, 3, INTENT_WRITE, NO_FOLLOW},
#ifdef SYS_open
    {SYS_open, CWD, 0, INTENT_READ, OPEN_FLAGS, 1},
    {SYS_creat, CWD, 0, INTENT_WRITE},
    {SYS_stat, CWD, 0, INTENT_READ},
    {SYS_lstat, CWD, 0, INTENT_READ, NO_FOLLOW},
    {SYS_access, CWD, 0, INTENT_READ},
    {SYS_readlink, CWD, 0, INTENT_READ, NO_FOLLOW},
    {SYS_chmod, CWD, 0, INTENT_CHANGE},
    {SYS_mkdir, CWD, 0, INTENT_CREATE, NO_FOLLOW},
    {SYS_symlink, CWD, 1, INTENT_CREATE, NO_FOLLOW},
    {SYS_link, CWD, 0, INTENT_READ, NO_FOLLOW},
    {SYS_link, CWD, 1, INTENT_CREATE, NO_FOLLOW},
    {SYS_unlink, CWD, 0, INTENT_REMOVE, NO_FOLLOW},
    {SYS_rmdir, CWD, 0, INTENT_REMOVE, NO_FOLLOW},
    {SYS_rename, CWD, 0, INTENT_REMOVE, NO_FOLLOW},
    {SYS_rename, CWD, 1, INTENT_WRITE, NO_FOLLOW},
#endif
};

/* Reads as much as is mapped. The kernel copies a range whole or not at all, hence the two. */
static size_t read_memory(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    size_t first = PAGE - address % PAGE < size ? PAGE - address % PAGE : size;
    struct iovec here = {bytes, size};
    struct iovec there[] = {{(void *)address, first}, {(void *)(address + first), size - first}};
    ssize_t got = process_vm_readv(pid, &here, 1, there, COUNT(there), 0);
    return got < 0 ? 0 : (size_t)got;
}

static size_t read_socket_path(const struct seccomp_notif *call, char text[PATH_MAX])
{
    struct sockaddr_un address = {0};
    read_memory((pid_t)call->pid, call->data.args[1], &address,
                MIN(call->data.args[2], sizeof address));
    memcpy(text, address.sun_path, sizeof address.sun_path);
    text[sizeof address.sun_path] = '\0';
    return address.sun_family == AF_UNIX ? sizeof address.sun_path + 1 : 0;
}

static const char *read_path(struct arena *arena, const struct seccomp_notif *call,
                             const struct signature *signature)
{
    char text[PATH_MAX];
    size_t size =
        signature->intent == INTENT_CONNECT
            ? read_socket_path(call, text)
            : read_memory((pid_t)call->pid, call->data.args[signature->path], text, sizeof text);
    if (!size || !text[0] || !memchr(text, '\0', size))
        return NULL;
    if (text[0] == '/')
        return arena_strdup(arena, text);

    /* These links give the path within the process's own mount namespace. */
    int dir = signature->dir == CWD ? AT_FDCWD : (int)call->data.args[signature->dir];
    const char *start =
        read_link(arena, AT_FDCWD,
                  dir == AT_FDCWD ? arena_printf(arena, "/proc/%u/cwd", call->pid)
                                  : arena_printf(arena, "/proc/%u/fd/%d", call->pid, dir));
    return start && start[0] == '/' ? path_join(arena, start, text) : NULL;
}

static void read_detail(struct attempt *attempt, const struct seccomp_notif *call,
                        const struct signature *signature)
{
    enum detail detail = signature->detail;
    uint64_t flags = call->data.args[signature->flags];
    attempt->follow = detail == FOLLOWS || (detail == AT_FLAGS && !(flags & AT_SYMLINK_NOFOLLOW));
    if (detail == OPEN_HOW && !read_memory((pid_t)call->pid, flags, &flags, sizeof flags))
        flags = 0;
    if (detail != OPEN_FLAGS && detail != OPEN_HOW)
        return;

    bool exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    attempt->follow = !exclusive && !(flags & O_NOFOLLOW);
    if (flags & O_PATH)
        return;
    attempt->makes_file = flags & O_CREAT;
    if (flags & O_CREAT)
        attempt->intent = exclusive ? INTENT_CREATE : INTENT_WRITE;
    else if ((flags & O_ACCMODE) != O_RDONLY)
        attempt->intent = INTENT_CHANGE;
}

attempt_list why_decode(struct arena *arena, const struct seccomp_notif *call)
{
    attempt_list attempts = {0};
    for (const struct signature *row = signatures; row < signatures + COUNT(signatures); row++) {
        const char *path = row->call == call->data.nr ? read_path(arena, call, row) : NULL;
        if (!path || is_optional_lock(arena, call, path))
            continue;
        struct attempt *attempt = list_push(arena, &attempts);
        *attempt = (struct attempt){.path = path, .intent = row->intent};
        read_detail(attempt, call, row);
    }
    return attempts;
}
