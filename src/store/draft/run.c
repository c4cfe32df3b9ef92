#include "store/draft/run.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/helper.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/table.h"
#include "base/text.h"
#include "store/draft/holder.h"
#include "store/draft/view.h"

/* Between the jobs of a long-lived sandbox, scans take at most one part in this many. */
enum { SCAN_SHARE = 50 };

typedef bool draft_work(struct draft_run *run, struct error *error);

struct draft_run {
    struct draft draft;
    struct error scan_error; /* why an earlier run's changes are not on record, if it has a text */
    bool untidy;             /* work/spent is to be removed */
    int64_t next_scan;

    /* A helper that works on the draft sends back the fields above this one. */
    struct helper helper;
    const struct plan *plan;
    struct arena *arena;
    enum draft_method method; /* the plan's */
    bool is_new, is_ready, is_mounted, is_winding_down;
    int listener;          /* for those who would borrow the draft, or -1 */
    struct table recorded; /* the hidden paths that are known to be on record */
    draft_work *work;      /* for work_as_owner */
};

struct draft_run *draft_run_new(const struct plan *plan, struct arena *arena)
{
    struct draft_run *run = arena_alloc(arena, sizeof *run);
    *run = (struct draft_run){NO_DRAFT, .plan = plan, .arena = arena, .listener = -1};
    return run;
}

static bool scan(struct draft_run *run, struct error *error)
{
    scoped_arena arena = {0};
    scoped_view view = {0};
    bool may_be_lent = run->listener >= 0;
    bool done = (!may_be_lent || draft_lock_bases(&run->draft, true, error)) &&
                view_open(&view, &run->draft, &arena, error) && view_scan(&view, error) &&
                (run->is_mounted || view_add_whiteouts(&view, error)) && view_save(&view, error);
    return (!may_be_lent || draft_lock_bases(&run->draft, false, error)) && done;
}

static bool refresh(struct draft_run *run, struct error *error)
{
    scoped_arena arena = {0};
    scoped_view view = {0};
    return view_open(&view, &run->draft, &arena, error) && view_refresh(&view, run->plan, error);
}

static bool work_as_owner(void *data, struct error *error)
{
    struct draft_run *run = data;
    return owner_assume(error) && run->work(run, error);
}

/* If a closed file stops the work, a helper that has the owner's rights does it again. */
static bool as_owner(draft_work *work, struct draft_run *run, struct error *error)
{
    const int fds[] = {run->draft.dir, run->draft.lock, run->draft.overlay};
    struct helper_task task = {"the work on the draft", work_as_owner, run, .fds = fds, COUNT(fds)};
    run->work = work;
    return work(run, error) || (error->code == EACCES && geteuid() && helper_run(&task, error));
}

static bool start_helper(struct draft_run *run, bool (*function)(void *, struct error *),
                         struct error *error)
{
    const int fds[] = {run->draft.dir, run->draft.lock, run->draft.overlay};
    struct helper_task task = {"the work on the draft", function, run, .fds = fds, COUNT(fds)};
    task.returned_size = offsetof(struct draft_run, helper);
    return helper_start(&run->helper, &task, error);
}

/* If this fails the last run's start stays on record, and whoever comes next tries again. */
static bool record_changes(struct draft_run *run, struct error *error)
{
    run->is_mounted = false;
    return !run->draft.name || !run->draft.since ||
           (as_owner(scan, run, error) && draft_set_since(&run->draft, 0, error));
}

bool draft_run_record_hidden(struct draft_run *run, const struct plan *plan, struct error *error)
{
    if (!run->draft.name)
        return true;
    scoped_arena scratch = {0};
    string_list paths = hidden_paths(plan, &scratch), unrecorded = {0};
    each (path, &paths)
        if (!table_get(&run->recorded, *path))
            *list_push(&scratch, &unrecorded) = arena_strdup(run->arena, *path);
    if (!unrecorded.count)
        return true;

    record_list hidden;
    if (!records_load(&hidden, &scratch, run->draft.dir, "hidden", error) ||
        (records_add(&hidden, &scratch, &unrecorded, 0) &&
         !records_save(&hidden, run->draft.dir, "hidden", error)))
        return false;
    each (path, &unrecorded)
        table_add(run->arena, &run->recorded, *path);
    return true;
}

/* Setting up. These steps may take long, and then they run in a helper. */

static bool create(struct draft_run *run, struct error *error)
{
    return draft_make_folders(&run->draft, run->plan, error) &&
           draft_set_method(&run->draft, run->method, error);
}

/* A copy with an empty manifest counts all that the overlay's upper folder holds as changed. */
static bool turn_into_copy(struct draft_run *run, struct error *error)
{
    struct draft *draft = &run->draft;
    return record_changes(run, error) && draft_exclude_readers(draft, true, error) &&
           draft_set_since(draft, draft_clock(draft), error) &&
           draft_set_method(draft, DRAFT_COPY, error);
}

/*
 * A volatile overlay leaves a mark in work/work, and will not be mounted again while that is there.
 * Removing directories can wait for the disk, so here they are only moved out of the way.
 */
static bool move_work_away(struct draft_run *run, struct error *error)
{
    int dir = run->draft.dir;
    run->untidy = renameat(dir, "work/work", dir, "work/spent") == 0 ||
                  (errno != ENOENT && remove_all(dir, "work/spent") &&
                   renameat(dir, "work/work", dir, "work/spent") == 0);
    return run->untidy || errno == ENOENT || fail_errno(error, "clear %s/work", run->draft.path);
}

static bool start(struct draft_run *run, struct error *error)
{
    struct draft *draft = &run->draft;
    if (draft->method == DRAFT_OVERLAY && !run->is_new && !move_work_away(run, error))
        return false;
    /* The command may be what mends the draft, so it runs, as a part of the unfinished run. */
    if (!record_changes(run, error)) {
        run->scan_error = *error;
        return draft_exclude_readers(draft, false, error);
    }
    int64_t now = draft_clock(draft);
    if (draft->method == DRAFT_OVERLAY)
        return draft_set_since(draft, now, error);
    return draft_exclude_readers(draft, true, error) && as_owner(refresh, run, error) &&
           draft_set_since(draft, now, error) && draft_exclude_readers(draft, false, error);
}

static bool set_up(void *data, struct error *error)
{
    struct draft_run *run = data;
    if (run->is_new ? !create(run, error)
                    : run->draft.method != run->method && !turn_into_copy(run, error))
        return false;
    return draft_run_record_hidden(run, run->plan, error) && start(run, error);
}

/* Opening. */

/* The draft's folder, as the plan's mount of the workspace names it; or NULL. */
static const char *find_planned(struct draft_run *run)
{
    const struct plan *plan = run->plan;
    each (mount, &plan->mounts) {
        const char *files = mount->kind == MOUNT_BIND ? mount->source : mount->upper;
        if (!files || !same(mount->dest, plan->workspace_dest) ||
            !path_within(files, plan->caller.state_dir))
            continue;
        run->method = mount->kind == MOUNT_BIND ? DRAFT_COPY : DRAFT_OVERLAY;
        return path_parent(run->arena, files);
    }
    return NULL;
}

/* Another hutch may have made, changed or dropped the draft since the plan was made. */
static enum progress lock(struct draft_run *run, struct error *error)
{
    const struct plan *plan = run->plan;
    const char *path = find_planned(run), *name = plan->spec->draft;
    if (!path) {
        fail(error, "a draft needs the workspace, and another mount takes its place");
        return PROGRESS_FAILED;
    }
    if (name && !draft_open(&run->draft, plan, name, USE_RUN, run->arena, error))
        return PROGRESS_FAILED;
    if (!name && !draft_open_temporary(&run->draft, plan, path, run->arena, error))
        return error->code == EAGAIN ? PROGRESS_REPLAN : PROGRESS_FAILED;

    enum draft_method method;
    run->is_new = run->draft.method == DRAFT_AUTO;
    if (!draft_choose_method(&run->draft, plan, &method, error))
        return PROGRESS_FAILED;
    return method == run->method ? PROGRESS_DONE : PROGRESS_REPLAN;
}

/* The record stays, since it keeps an apply from deleting the host's file. */
static bool is_still_left_out(const struct draft_run *run, const char *path)
{
    return may_exist(path_join(run->arena, run->draft.workspace, path)) &&
           !may_exist(arena_printf(run->arena, "%s/files/%s", run->draft.path, path));
}

static void give_notes(const struct draft_run *run, struct result *result)
{
    if (run->is_new && run->method == DRAFT_COPY && run->plan->spec->draft_by == DRAFT_AUTO)
        result_note(result, "The draft is a copy of the workspace, because an overlay cannot "
                            "change the files of another owner or group.");
    if (*run->scan_error.text)
        result_note(result, "The draft's last changes are not on record: %s.",
                    run->scan_error.text);

    record_list hidden;
    struct error ignored;
    if (run->method == DRAFT_COPY &&
        records_load(&hidden, run->arena, run->draft.dir, "hidden", &ignored))
        each (record, &hidden)
            if (record->flags & RECORD_UNREADABLE && is_still_left_out(run, record->path))
                result_note(result, "The draft's copy left out %s, which could not be read.",
                            record->path);
}

static enum progress begin_set_up(struct draft_run *run, struct error *error)
{
    enum progress progress = lock(run, error);
    if (progress != PROGRESS_DONE)
        return progress;
    struct draft *draft = &run->draft;
    if (run->method == DRAFT_OVERLAY && !draft->since && !draft->has_leftovers)
        return set_up(run, error) ? PROGRESS_DONE : PROGRESS_FAILED;

    return start_helper(run, set_up, error) ? PROGRESS_WAITING : PROGRESS_FAILED;
}

enum progress draft_run_advance(struct draft_run *run, struct wait *wait, struct result *result,
                                struct error *error)
{
    enum progress progress = PROGRESS_WAITING;
    if (!run->helper.pid)
        progress = begin_set_up(run, error);
    else if (helper_has_ended(&run->helper))
        progress = helper_wait(&run->helper, error) ? PROGRESS_DONE : PROGRESS_FAILED;

    *wait = (struct wait){run->helper.fd, NEVER};
    run->is_ready = progress == PROGRESS_DONE;
    if (run->is_ready)
        give_notes(run, result);
    return progress;
}

/* This fails if a short run is over already, and then the scan assumes the worst. */
void draft_run_attach(struct draft_run *run, int root)
{
    if (!run->draft.name || run->method != DRAFT_OVERLAY)
        return;
    run->is_mounted = true;
    run->draft.folders = run->plan->git->folders;
    scoped_fd top = open_beneath(root, run->plan->workspace_dest + 1, O_PATH | O_DIRECTORY, 0);
    struct statfs status;
    if (top >= 0 && fstatfs(top, &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC)
        run->draft.overlay = fd_take(&top);
}

/* `sed -i` leaves no sign that its file was the host's, should the host then delete that. */
void draft_run_renames_to(struct draft_run *run, const char *path)
{
    enum { MOST_REMEMBERED = 100000 };
    static const bool had[] = {false, true};
    struct table *known = &run->draft.renamed_to;
    if (!run->draft.name || known->count == MOST_REMEMBERED || table_get(known, path))
        return;
    scoped_arena scratch = {0};
    bool exists = stamp_at(AT_FDCWD, path_join(&scratch, run->draft.workspace, path)).inode;
    table_put(run->arena, known, arena_strdup(run->arena, path), &had[exists]);
}

void draft_run_tidy(struct draft_run *run)
{
    if (run->untidy)
        run->untidy = !remove_all(run->draft.dir, "work/spent");
}

/* Catching up, in a helper. What fails here is tried again, and reported, when the run ends. */

static bool helper_is_at_work(struct draft_run *run)
{
    struct error ignored;
    if (run->helper.pid && helper_has_ended(&run->helper))
        helper_wait(&run->helper, &ignored);
    return run->helper.pid;
}

static bool scan_between_jobs(void *data, struct error *error)
{
    struct draft_run *run = data;
    int64_t began = clock_now();
    bool scanned = scan(run, error);
    run->next_scan = began + (clock_now() - began + MILLISECOND) * SCAN_SHARE;
    return scanned;
}

/*
 * An early base tells more: once the host has removed a file, an overlay cannot say it was there.
 * The jobs remain one run, because an overlay may go on showing a file that the host has replaced.
 * A short scan is over before the job's result goes out, and a long one holds nothing up.
 */
void draft_run_job_ended(struct draft_run *run)
{
    enum { PATIENCE_MS = 20 };
    struct error ignored;
    if (run->draft.name && run->method != DRAFT_COPY && !helper_is_at_work(run) &&
        clock_now() >= run->next_scan && start_helper(run, scan_between_jobs, &ignored))
        poll(&(struct pollfd){run->helper.fd, POLLIN}, 1, PATIENCE_MS);
}

int draft_run_listener(struct draft_run *run)
{
    if (run->listener < 0 && run->draft.name)
        run->listener = holder_listen(run->draft.dir);
    return run->listener;
}

/* Only the supervisor can ask the overlay. A copy needs no more than the borrower's own scan. */
void draft_run_catch_up(struct draft_run *run)
{
    struct error ignored;
    if (run->helper.pid)
        helper_wait(&run->helper, &ignored);
    if (run->method == DRAFT_OVERLAY)
        as_owner(scan, run, &ignored);
}

static bool wind_down(void *data, struct error *error)
{
    struct draft_run *run = data;
    return run->draft.name ? record_changes(run, error) : remove_all(run->draft.dir, "files");
}

int draft_run_wind_down(struct draft_run *run)
{
    struct error ignored;
    if (run->is_ready && !helper_is_at_work(run) && !run->is_winding_down)
        run->is_winding_down = start_helper(run, wind_down, &ignored);
    return run->is_ready && run->helper.pid ? run->helper.fd : -1;
}

/* A shell can last long enough for its user to forget how it was started. */
static void note_fate(const struct draft_run *run, struct result *result)
{
    const char *name = run->draft.name;
    if (!name) {
        result_note(result, "Any changes to the workspace were discarded.");
        return;
    }
    const char *place = run->plan->spec->workspace.path
                            ? arena_printf(run->arena, " --workspace %s",
                                           text_quote(run->arena, run->plan->workspace))
                            : "";
    result_note(result, "Any changes are in the draft; `hutch draft diff %s%s` shows them.", name,
                place);
}

void draft_run_end(struct draft_run *run, struct result *result)
{
    if (run->helper.pid) {
        helper_stop(&run->helper);
        view_erase_progress(run->plan);
    }
    draft_run_tidy(run);
    struct error error;
    const char *name = run->draft.name;
    bool never_ran = result->status == STATUS_NOT_STARTED;
    bool unwanted = run->is_new && (!name || !run->is_ready || never_ran);
    if (unwanted && !draft_drop(&run->draft, &error) && run->is_ready)
        result_note(result, "The discarded changes are still on disk: %s.", error.text);
    if (run->is_ready && !unwanted && !record_changes(run, &error))
        result_note(result, "The draft's last changes are not on record: %s.", error.text);
    if (unwanted && name && never_ran)
        result_note(result, "--draft took %s as the draft's name, and no draft was made.", name);
    if (run->plan->context->command.interactive && result->status != STATUS_SETUP_FAILED &&
        !never_ran && run->is_ready)
        note_fate(run, result);
    draft_close(&run->draft);
    fd_close(&run->listener);
}
