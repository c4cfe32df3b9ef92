/* What package managers download for a workspace under --downloads keep. */
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "store/parts.h"
#include "store/store.h"

#define RETRY_INTERVAL (20 * MILLISECOND)

bool store_is_downloading(const struct plan *plan, struct arena *arena)
{
    scoped_fd fd = open(store_path(plan, arena, "downloads.lock"), O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Two overlays on one upper folder would corrupt it, so a plan with one opens the lock file. */
static bool make_folders(const struct plan *plan, int *lock, struct error *error)
{
    scoped_arena arena = {0};
    bool has_overlay = false;
    each (mount, &plan->mounts) {
        const char *files = mount->kind == MOUNT_BIND ? mount->source
                            : mount->work             ? mount->upper
                                                      : NULL;
        if (!files || !(mount->flags & MOUNT_WRITABLE) || !plan->workspace ||
            !path_within(files, plan->caller.state_dir) ||
            !path_within(files, store_path(plan, &arena, "downloads")))
            continue;
        if (!store_make_folder(plan, files, error) ||
            (mount->work && !store_make_folder(plan, mount->work, error)))
            return false;
        has_overlay = has_overlay || mount->work;
    }
    if (!has_overlay)
        return true;
    const char *path = store_path(plan, &arena, "downloads.lock");
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return *lock >= 0 || fail_errno(error, "lock %s", path);
}

enum progress downloads_prepare(struct downloads *downloads, const struct plan *plan,
                                struct wait *wait, struct error *error)
{
    if (downloads->lock < 0 && !make_folders(plan, &downloads->lock, error))
        return PROGRESS_FAILED;
    struct flock lock = {.l_type = F_WRLCK};
    if (downloads->lock < 0 || fcntl(downloads->lock, F_OFD_SETLK, &lock) == 0)
        return PROGRESS_DONE;
    if (errno != EAGAIN && errno != EACCES) {
        fail_errno(error, "lock the downloads of %s", plan->workspace);
        return PROGRESS_FAILED;
    }

    /* The second run waits for the first, as cargo would, for as long as its own timeout. */
    int64_t now = clock_now(), timeout = (int64_t)plan->limits.timeout_ms * MILLISECOND;
    if (!downloads->waiting_since && plan->context->shows_progress)
        say("waiting for another run that is downloading for this workspace");
    if (!downloads->waiting_since)
        downloads->waiting_since = now;
    if (timeout && now - downloads->waiting_since > timeout) {
        fail(error, "another run is still downloading for this workspace; let it end, or use "
                    "--downloads ro");
        return PROGRESS_FAILED;
    }
    *wait = (struct wait){-1, now + RETRY_INTERVAL};
    return PROGRESS_WAITING;
}
