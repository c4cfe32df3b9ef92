#include "store/image/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "store/draft/side.h"

bool image_run_make_scratch(struct image_run *run, const struct plan *plan, struct arena *arena,
                            struct error *error)
{
    enum { ATTEMPTS = 8 }; /* a sweep may come between making the folder and locking it */
    const char *path = plan->image_scratch;
    for (int i = 0; i < ATTEMPTS && run->lock < 0 && make_directories(AT_FDCWD, path, 0700); i++) {
        scoped_fd lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock >= 0 && flock(lock, LOCK_EX) == 0 && access(path, F_OK) == 0)
            run->lock = fd_take(&lock);
    }
    if (run->lock >= 0)
        return true;
    fail_errno(error, "write to %s", path_parent(arena, path));
    return fail_hint(error, "set XDG_STATE_HOME to a folder that you can write to");
}

bool image_run_begin(struct image_run *run, const struct plan *plan, struct arena *arena,
                     struct error *error)
{
    const struct mount *overlay = plan->image;
    if (!overlay || !overlay->upper)
        return true;
    return image_run_make_scratch(run, plan, arena, error) &&
           ((make_directories(AT_FDCWD, overlay->work, 0700) &&
             make_directories(AT_FDCWD, overlay->upper, 0700) &&
             chmod(overlay->upper, 0755) == 0) ||
            fail_errno(error, "create %s", overlay->upper));
}

static bool remove_scratch(void *plan, struct error *error)
{
    const char *path = ((const struct plan *)plan)->image_scratch;
    return remove_all(AT_FDCWD, path) || fail_errno(error, "remove %s", path);
}

int image_run_wind_down(struct image_run *run, const struct plan *plan)
{
    struct error ignored; /* what is left is tried again at the end */
    struct helper_task task = {"dropping the image's changes", remove_scratch, (void *)plan};
    if (run->lock >= 0 && !run->is_winding_down)
        run->is_winding_down = helper_start(&run->removal, &task, &ignored);
    else if (run->removal.pid && helper_has_ended(&run->removal))
        helper_wait(&run->removal, &ignored);
    return run->removal.pid ? run->removal.fd : -1;
}

void image_run_end(struct image_run *run, const struct plan *plan)
{
    helper_stop(&run->removal);
    if (run->lock >= 0)
        remove_all(AT_FDCWD, plan->image_scratch);
    fd_close(&run->lock);
}
