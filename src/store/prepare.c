#include "store/prepare.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/draft/run.h"
#include "store/image/run.h"
#include "store/root.h"
#include "store/store.h"

#define RETRY_INTERVAL (20 * MILLISECOND)

struct prepared {
    const struct plan *plan;
    struct arena *arena;
    struct draft_run *draft; /* NULL without --draft or --discard */
    int record, root_lock, downloads_lock;
    struct image_run image;
    int64_t waiting_since; /* for that lock, which is the last step; 0 until then */
};

struct prepared *prepare_begin(const struct plan *plan, struct arena *arena)
{
    struct prepared *prepared = arena_alloc(arena, sizeof *prepared);
    *prepared = (struct prepared){plan, arena, .record = -1, .root_lock = -1, .downloads_lock = -1};
    prepared->image.lock = -1;
    if (plan->spec->draft || plan->spec->discard)
        prepared->draft = draft_run_new(plan, arena);
    return prepared;
}

static bool make_own_folders(const struct plan *plan, struct error *error)
{
    each (folder, &plan->own_folders)
        if (!make_directories(AT_FDCWD, *folder, 0700))
            return fail_errno(error, "create %s, to keep it from the command", *folder);
    return true;
}

/* False while `hutch prune` is at work. If there can be no record, a later step says why. */
static bool hold_store(struct prepared *prepared)
{
    if (prepared->record >= 0 || !store_is_used(prepared->plan))
        return true;
    struct stat status;
    scoped_fd record = store_open_record(prepared->plan, prepared->arena);
    if (record >= 0 &&
        (flock(record, LOCK_SH | LOCK_NB) < 0 ? errno == EWOULDBLOCK
                                              : fstat(record, &status) == 0 && !status.st_nlink))
        return false;
    prepared->record = fd_take(&record);
    return true;
}

/* Two overlays on one upper folder would corrupt it, so a plan with one needs the lock. */
static bool open_downloads_lock(struct prepared *prepared, struct error *error)
{
    each (mount, &prepared->plan->mounts) {
        if (mount->work && mount->origin.kind == ORIGIN_DOWNLOADS) {
            const char *path = store_path(prepared->plan, prepared->arena, "downloads.lock");
            prepared->downloads_lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
            return prepared->downloads_lock >= 0 || fail_errno(error, "lock %s", path);
        }
    }
    return true;
}

/* The second run waits for the first, as cargo would, for as long as its own timeout. */
static enum progress lock_downloads(struct prepared *prepared, struct wait *wait,
                                    struct error *error)
{
    const struct plan *plan = prepared->plan;
    struct flock lock = {.l_type = F_WRLCK};
    if (prepared->downloads_lock < 0 || fcntl(prepared->downloads_lock, F_OFD_SETLK, &lock) == 0)
        return PROGRESS_DONE;
    if (errno != EAGAIN && errno != EACCES) {
        fail_errno(error, "lock the downloads of %s", plan->workspace);
        return PROGRESS_FAILED;
    }

    int64_t now = clock_now(), timeout = (int64_t)plan->limits.timeout_ms * MILLISECOND;
    if (!prepared->waiting_since && plan->context->shows_progress)
        say("waiting for another run that is downloading for this workspace");
    if (!prepared->waiting_since)
        prepared->waiting_since = now;
    if (timeout && now - prepared->waiting_since > timeout) {
        fail(error, "another run is still downloading for this workspace; let it end, or use "
                    "--downloads ro");
        return PROGRESS_FAILED;
    }
    *wait = (struct wait){-1, now + RETRY_INTERVAL};
    return PROGRESS_WAITING;
}

enum progress prepare_advance(struct prepared *prepared, struct wait *wait, struct result *result,
                              struct error *error)
{
    if (prepared->waiting_since)
        return lock_downloads(prepared, wait, error);
    if (!make_own_folders(prepared->plan, error))
        return PROGRESS_FAILED;
    if (!hold_store(prepared)) {
        *wait = (struct wait){-1, clock_now() + RETRY_INTERVAL};
        return PROGRESS_WAITING;
    }
    store_record_written(prepared->plan, prepared->arena);
    enum progress progress =
        prepared->draft ? draft_run_advance(prepared->draft, wait, result, error) : PROGRESS_DONE;
    if (progress != PROGRESS_DONE)
        return progress;
    /* These follow the draft, because a mount point is made only for what exists by then. */
    return store_make_folders(prepared->plan, prepared->arena, error) &&
                   image_run_begin(&prepared->image, prepared->plan, prepared->arena, error) &&
                   open_downloads_lock(prepared, error)
               ? lock_downloads(prepared, wait, error)
               : PROGRESS_FAILED;
}

bool prepare_root(struct prepared *prepared, bool shows_cgroup, const char **root,
                  struct error *error)
{
    const struct plan *plan = prepared->plan;
    struct arena *arena = prepared->arena;
    *root = store_prepare_root(plan, shows_cgroup, arena, &prepared->root_lock);
    if (*root || !plan->image)
        return true;
    *root = path_join(arena, plan->image_scratch, "root");
    return image_run_make_scratch(&prepared->image, plan, arena, error) &&
           (store_write_root(plan, shows_cgroup, arena, *root) ||
            fail_errno(error, "write to %s", *root));
}

void prepare_tidy(struct prepared *prepared)
{
    if (prepared->draft)
        draft_run_tidy(prepared->draft);
}

void prepare_attach(struct prepared *prepared, int root)
{
    if (prepared && prepared->draft)
        draft_run_attach(prepared->draft, root);
}

void prepare_renames_to(struct prepared *prepared, const char *path)
{
    if (prepared && prepared->draft)
        draft_run_renames_to(prepared->draft, path);
}

int prepare_listener(struct prepared *prepared)
{
    return prepared->draft ? draft_run_listener(prepared->draft) : -1;
}

void prepare_catch_up(struct prepared *prepared)
{
    draft_run_catch_up(prepared->draft);
}

bool prepare_renew(struct prepared *prepared, const struct plan *newer, struct error *error)
{
    return !prepared->draft || draft_run_record_hidden(prepared->draft, newer, error);
}

void prepare_job_ended(struct prepared *prepared)
{
    if (prepared->draft)
        draft_run_job_ended(prepared->draft);
}

int prepare_wind_down(struct prepared *prepared)
{
    int fd = prepared && prepared->draft ? draft_run_wind_down(prepared->draft) : -1;
    return prepared && fd < 0 ? image_run_wind_down(&prepared->image, prepared->plan) : fd;
}

void prepare_release(struct prepared *prepared, struct result *result)
{
    if (!prepared)
        return;
    if (prepared->draft)
        draft_run_end(prepared->draft, result);
    prepared->draft = NULL;
    image_run_end(&prepared->image, prepared->plan);
    fd_close(&prepared->record);
    fd_close(&prepared->root_lock);
    fd_close(&prepared->downloads_lock);
}
