/* --lock-file and --sync-fd, by which others learn that a sandbox has ended. */
#include <errno.h>
#include <poll.h>
#include <signal.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/text.h"
#include "bwrap/line.h"

/* A lock of the open file, and not of the process, so that a fork passes it on. */
static bool lock(int root, const char *path, int *fd, struct error *error)
{
    *fd = sys_openat2(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, RESOLVE_IN_ROOT);
    if (*fd < 0)
        return fail(error, "Unable to open lock file %s: %s", path, strerror(errno));
    return fcntl(*fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) == 0 ||
           fail(error, "Unable to lock file %s: %s", path, strerror(errno));
}

/* The sandbox can outlive this process, and may have no init. So a process of their own has them.
 */
bool hold_locks(struct line *line, int root, int pidfd, struct error *error)
{
    if (!line->lock_files.count && line->sync_fd < 0)
        return true;
    LIST(int) held = {0};
    *list_push(line->arena, &held) = pidfd;
    *list_push(line->arena, &held) = line->sync_fd;
    each (path, &line->lock_files)
        if (!lock(root, path_join(line->arena, line->plan.cwd, *path),
                  list_push(line->arena, &held), error))
            return false;

    pid_t holder = fork();
    if (holder == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        setsid();
        fd_close_others(0, held.items, held.count);
        _exit(TEMP_FAILURE_RETRY(poll(&(struct pollfd){pidfd, POLLIN}, 1, -1)) != 1);
    }
    while (held.count > 1)
        fd_close(&held.items[--held.count]);
    return holder > 0 || fail(error, "Can't fork: %s", strerror(errno));
}
