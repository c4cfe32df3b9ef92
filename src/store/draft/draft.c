#include "store/draft/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/workspace.h"
#include "store/draft/owner.h"
#include "store/draft/view.h"

/* Between the calls of a long-lived sandbox, scans take at most one part in this many. */
enum { SCAN_SHARE = 50 };

struct draft {
    struct store store;
    struct plan *plan;
    struct arena *arena;
    record_list noted; /* the hidden paths that are known to be on record */
    int64_t next_scan;
    bool untidy;
};

static bool record_job(void *context, struct error *error)
{
    struct draft *draft = context;
    scoped_arena arena = {0};
    scoped_view view = {0};
    return view_open(&view, &draft->store, &arena, error) && view_scan(&view, error) &&
           view_save(&view, error);
}

static bool refresh_job(void *context, struct error *error)
{
    struct draft *draft = context;
    scoped_arena arena = {0};
    scoped_view view = {0};
    return view_open(&view, &draft->store, &arena, error) &&
           view_refresh(&view, draft->plan, error);
}

static bool as_owner(bool (*function)(void *, struct error *), struct draft *draft,
                     struct error *error)
{
    struct helper_task task = {"the draft's scan", function, draft, .fds = &draft->store.dir, 1};
    return owner_do(&task, error);
}

/* If this fails the run's start stays on record, and whoever comes next tries again. */
static bool finish_run(struct draft *draft, struct error *error)
{
    return !draft->store.name || !draft->store.since ||
           (as_owner(record_job, draft, error) && store_set_since(&draft->store, 0, error));
}

static void mounts_point_at(struct plan *plan, const struct store *store, struct arena *arena)
{
    struct mount *mount = plan->mounts.items;
    while (!same(mount->dest, plan->workspace_dest) ||
           !(mount->work || (mount->source && path_within(mount->source, plan->caller.state_dir))))
        mount++;
    const char *files = path_join(arena, store->path, "files");
    bool is_copy = store->method == DRAFT_COPY;
    mount->kind = is_copy ? MOUNT_BIND : MOUNT_OVERLAY;
    mount->source = is_copy ? files : plan->workspace;
    mount->upper = is_copy ? NULL : files;
    mount->work = is_copy ? NULL : path_join(arena, store->path, "work");
    mount->options = "userxattr,volatile";
}

static bool make_folder(const struct draft *draft, const char *name, mode_t mode)
{
    const struct identity *identity = &draft->plan->identity;
    const struct caller *caller = &draft->plan->caller;
    int dir = draft->store.dir;
    return mkdirat(dir, name, mode) == 0 && (mode == 0700 || fchmodat(dir, name, mode, 0) == 0) &&
           ((identity->host_uid == caller->uid && identity->host_gid == caller->gid) ||
            fchownat(dir, name, identity->host_uid, identity->host_gid, 0) == 0);
}

static bool create(struct draft *draft, struct result *result, struct error *error)
{
    const struct plan *plan = draft->plan;
    struct stat top;
    /* The top of `files` is what the command sees as the top of the workspace. */
    if (stat(plan->workspace, &top) < 0 ||
        !make_folder(draft, "files", (top.st_mode & ACCESSPERMS) | S_IRWXU) ||
        !make_folder(draft, "work", 0700))
        return fail_errno(error, "make a draft in %s", draft->store.path);

    enum draft_method method = plan->spec->draft_by;
    if (method == DRAFT_AUTO) {
        bool ours = top.st_uid == plan->identity.host_uid && top.st_gid == plan->identity.host_gid;
        method = ours ? DRAFT_OVERLAY : DRAFT_COPY;
        if (!ours)
            result_note(result, "The draft is a copy of the workspace, because an overlay cannot "
                                "change the files of another owner or group.");
    }
    return store_set_since(&draft->store, 0, error) &&
           store_set_method(&draft->store, method, error);
}

/* To a copy with an empty manifest, all that is in an overlay's upper directory is taken. */
static bool turn_into_copy(struct draft *draft, struct error *error)
{
    struct store *store = &draft->store;
    return finish_run(draft, error) && store_exclude_readers(store, true, error) &&
           store_set_since(store, store->name ? store_clock(store) : 0, error) &&
           store_set_method(store, DRAFT_COPY, error);
}

static bool choose_method(struct draft *draft, struct result *result, struct error *error)
{
    enum draft_method wanted = draft->plan->spec->draft_by, method = draft->store.method;
    if (method == DRAFT_AUTO)
        return create(draft, result, error);
    if (method == DRAFT_OVERLAY && wanted == DRAFT_COPY)
        return turn_into_copy(draft, error);
    if (method == DRAFT_COPY && wanted == DRAFT_OVERLAY)
        return fail(error, "draft %s is a copy and stays one; leave out --draft-by overlay",
                    draft->store.name);
    return true;
}

bool draft_note_hidden(struct draft *draft, const struct plan *plan, struct error *error)
{
    if (!draft || !draft->store.name)
        return true;
    scoped_arena scratch = {0};
    string_list paths = hidden_paths(plan, &scratch), news = {0};
    each (path, &paths)
        if (!records_find(&draft->noted, *path))
            *list_push(&scratch, &news) = arena_strdup(draft->arena, *path);
    if (!news.count)
        return true;

    record_list hidden;
    if (!records_load(&hidden, &scratch, draft->store.dir, "hidden", error) ||
        (records_add(&hidden, &scratch, &news, 0) &&
         !records_save(&hidden, draft->store.dir, "hidden", error)))
        return false;
    records_add(&draft->noted, draft->arena, &news, 0);
    return true;
}

static void note_unreadable(const struct draft *draft, struct result *result)
{
    record_list hidden;
    struct error error;
    if (records_load(&hidden, draft->arena, draft->store.dir, "hidden", &error))
        each (record, &hidden)
            if (record->flags & RECORD_UNREADABLE)
                result_note(result, "The draft's copy left out %s, which could not be read.",
                            record->path);
}

/*
 * A volatile overlay leaves a mark in work/work, and will not be mounted again while that is there.
 * Removing directories can wait for the disk, so here they are only moved out of the way.
 */
static bool set_work_aside(struct draft *draft, struct error *error)
{
    int dir = draft->store.dir;
    draft->untidy = renameat(dir, "work/work", dir, "work/spent") == 0 ||
                    (errno != ENOENT && remove_all(dir, "work/spent") &&
                     renameat(dir, "work/work", dir, "work/spent") == 0);
    return draft->untidy || errno == ENOENT ||
           fail_errno(error, "clear %s/work", draft->store.path);
}

void draft_tidy(struct draft *draft)
{
    if (draft && draft->untidy)
        draft->untidy = !remove_all(draft->store.dir, "work/spent");
}

static bool begin_run(struct draft *draft, struct result *result, struct error *error)
{
    struct store *store = &draft->store;
    mounts_point_at(draft->plan, store, draft->arena);
    if (store->method == DRAFT_OVERLAY && store->name && !set_work_aside(draft, error))
        return false;

    /* The command may be what mends the draft, so it runs, as a part of the unfinished run. */
    if (!finish_run(draft, error)) {
        result_note(result, "The draft's last changes are not on record: %s.", error->text);
        return store_exclude_readers(store, false, error);
    }
    int64_t start = store_clock(store);
    if (store->method == DRAFT_OVERLAY)
        return store_set_since(store, start, error);

    if (!store_exclude_readers(store, true, error) || !as_owner(refresh_job, draft, error))
        return false;
    note_unreadable(draft, result);
    return store_set_since(store, start, error) && store_exclude_readers(store, false, error);
}

struct draft *draft_open(struct plan *plan, struct arena *arena, struct result *result,
                         struct error *error)
{
    struct draft *draft = arena_alloc(arena, sizeof *draft);
    *draft = (struct draft){NO_STORE, plan, arena};
    const char *name = plan->spec->draft;
    if (name ? !store_open(&draft->store, plan, name, STORE_RUN, arena, error)
             : !store_open_nameless(&draft->store, plan, arena, error)) {
        store_close(&draft->store);
        return NULL;
    }

    bool is_new = draft->store.method == DRAFT_AUTO;
    if (choose_method(draft, result, error) && draft_note_hidden(draft, plan, error) &&
        begin_run(draft, result, error))
        return draft;
    struct error unheard;
    if (is_new)
        store_drop(&draft->store, &unheard);
    store_close(&draft->store);
    return NULL;
}

bool draft_fall_back(struct draft *draft, struct plan *plan, struct result *result,
                     struct error *error)
{
    if (draft->store.method != DRAFT_OVERLAY)
        return false;
    if (plan->spec->draft_by == DRAFT_OVERLAY)
        return fail_hint(error, "--draft-by copy needs no overlay");

    result_note(result, "The draft is a copy of the workspace, because an overlay failed: %s.",
                error->text);
    draft->plan = plan;
    return turn_into_copy(draft, error) && begin_run(draft, result, error);
}

/*
 * An early base tells more: once the host has removed a file, an overlay cannot say it was there.
 * The calls remain one run, because an overlay may go on showing a file that the host has replaced.
 */
void draft_call_ended(struct draft *draft, struct result *result)
{
    (void)result;
    int64_t start = clock_now();
    if (!draft || !draft->store.name || draft->store.method == DRAFT_COPY ||
        start < draft->next_scan)
        return;
    /* What fails here is tried again, and reported, when the run ends. */
    struct error unheard;
    record_job(draft, &unheard);
    draft->next_scan = start + (clock_now() - start) * SCAN_SHARE;
}

void draft_close(struct draft *draft, struct result *result)
{
    if (!draft)
        return;
    draft_tidy(draft);
    struct error error;
    if (!draft->store.name && !store_drop(&draft->store, &error))
        result_note(result, "The discarded changes are still on disk: %s.", error.text);
    if (!finish_run(draft, &error))
        result_note(result, "The draft's last changes are not on record: %s.", error.text);
    store_close(&draft->store);
}
