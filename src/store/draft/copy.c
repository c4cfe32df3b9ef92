/* The copy of the workspace that stands in for an overlay. Its manifest says what it mirrors. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "spec/units.h"
#include "store/draft/view.h"

#define PROGRESS_INTERVAL (200 * MILLISECOND)

struct refresh {
    struct view *view;
    struct error *error;
    uid_t uid;
    gid_t gid;
    record_list hidden, before, after;
    string_list unreadable;

    size_t files;
    uint64_t bytes;
    int64_t next_report;
    bool reported;
};

static bool refresh_directory(struct refresh *refresh, const char *dir);

static void report_progress(struct refresh *refresh, const struct stat *copied)
{
    refresh->files++;
    refresh->bytes += (uint64_t)copied->st_size;
    if (clock_now() < refresh->next_report)
        return;
    dprintf(STDERR_FILENO, "\rhutch: copying the workspace: %zu files, %s\033[K", refresh->files,
            format_rough_size(refresh->view->arena, refresh->bytes));
    refresh->next_report = clock_now() + PROGRESS_INTERVAL;
    refresh->reported = true;
}

static bool remove_copy(struct refresh *refresh, const char *path)
{
    int parent = side_parent(&refresh->view->files, path);
    return (parent >= 0 && remove_all(parent, path_name(path))) ||
           fail_errno(refresh->error, "remove the draft's copy of %s", path);
}

static bool can_read(struct refresh *refresh, const char *path, const struct stat *host)
{
    int parent = side_parent(&refresh->view->host, path);
    int wanted = S_ISDIR(host->st_mode) ? R_OK | X_OK : R_OK;
    return S_ISLNK(host->st_mode) || faccessat(parent, path_name(path), wanted, AT_EACCESS) == 0 ||
           errno != EACCES;
}

/* The guard that hides a file needs something to be mounted on. */
static bool make_stand_in(int at, const char *name, mode_t mode)
{
    return S_ISDIR(mode) ? mkdirat(at, name, 0700) == 0 : mknodat(at, name, S_IFREG | 0400, 0) == 0;
}

static bool make_copy(struct refresh *refresh, const struct record *entry, struct pair *pair)
{
    struct view *view = refresh->view;
    const char *path = entry->path;
    struct attributes attributes = {entry->mode | (S_ISDIR(entry->mode) ? S_IRWXU : 0),
                                    refresh->uid, refresh->gid, &pair->host.st_mtim};
    int parent = side_parent(&view->files, path);
    if (parent < 0)
        return false;
    if (entry->flags & RECORD_STAND_IN
            ? !make_stand_in(parent, path_name(path), entry->mode)
            : !content_make(&view->host, path, parent, path_name(path), &attributes))
        return false;
    report_progress(refresh, &pair->host);
    return side_look(&view->files, path, &pair->draft);
}

static bool is_current(const struct refresh *refresh, const struct record *entry,
                       const struct stat *ours)
{
    const struct record *copied = records_find(&refresh->before, entry->path);
    if (!copied || copied->flags != entry->flags)
        return false;
    if (S_ISDIR(entry->mode))
        return S_ISDIR(ours->st_mode);
    return copied->stamp == entry->stamp && copied->content == file_stamp(ours);
}

/* The mode comes last, since it may forbid filling the directory. */
static bool mirror_entries(struct refresh *refresh, const struct record *entry,
                           const struct stat *ours)
{
    if (!refresh_directory(refresh, entry->path))
        return false;
    int parent = side_parent(&refresh->view->files, entry->path);
    return carried_mode(ours) == entry->mode ||
           fchmodat(parent, path_name(entry->path), entry->mode & ALLPERMS, 0) == 0 ||
           fail_errno(refresh->error, "set the mode of the draft's %s", entry->path);
}

static bool mirror(struct refresh *refresh, const char *path, struct pair *pair)
{
    struct record entry = {.path = path, .mode = carried_mode(&pair->host)};
    entry.stamp = S_ISDIR(entry.mode) ? 0 : file_stamp(&pair->host);
    entry.flags = records_find(&refresh->hidden, path) ? RECORD_STAND_IN : 0;
    if (!is_carried(entry.mode))
        return remove_copy(refresh, path);

    bool current = is_current(refresh, &entry, &pair->draft);
    bool filled = S_ISDIR(entry.mode) && !entry.flags;
    if (!entry.flags && (!current || filled) && !can_read(refresh, path, &pair->host)) {
        *list_push(refresh->view->arena, &refresh->unreadable) = path;
        return remove_copy(refresh, path);
    }
    if (!current && !remove_copy(refresh, path))
        return false;
    /* The host may remove a file at any moment. */
    if (!current && !make_copy(refresh, &entry, pair))
        return errno == ENOENT || fail_errno(refresh->error, "copy %s into the draft", path);

    if (S_ISDIR(entry.mode) && entry.flags)
        entry.mode = carried_mode(&pair->draft);
    entry.content = S_ISDIR(entry.mode) ? 0 : file_stamp(&pair->draft);
    *list_push(refresh->view->arena, &refresh->after) = entry;
    return !filled || mirror_entries(refresh, &entry, &pair->draft);
}

static bool refresh_path(struct refresh *refresh, const char *path)
{
    const struct record *base = records_find(&refresh->view->bases, path);
    struct pair pair;
    if (!view_look(refresh->view, path, &pair, refresh->error))
        return false;
    if (!base)
        return mirror(refresh, path, &pair);

    /* A draft that began as an overlay may still have a whiteout here. */
    if (!pair.draft.st_mode && !pair.skipped)
        return remove_copy(refresh, path);
    if (base->flags & RECORD_COVERS || !S_ISDIR(pair.draft.st_mode) ||
        records_find(&refresh->hidden, path))
        return true;
    return refresh_directory(refresh, path);
}

static bool refresh_directory(struct refresh *refresh, const char *dir)
{
    struct view *view = refresh->view;
    string_list names = {0};
    if (!view_list(view, &view->host, dir, &names, refresh->error) ||
        !view_list(view, &view->files, dir, &names, refresh->error))
        return false;
    sort_names(&names);
    each (name, &names)
        if (!refresh_path(refresh, path_join(view->arena, dir, *name)))
            return false;
    return true;
}

/* Until the file system's clock moves on, a command's write could leave a stamp as it is. */
static void await_next_tick(int dir)
{
    struct stat first, now;
    if (utimensat(dir, "copies", NULL, 0) < 0 || fstatat(dir, "copies", &first, 0) < 0)
        return;
    for (int waited = 0; waited < 3000; waited++) {
        if (utimensat(dir, "copies", NULL, 0) < 0 || fstatat(dir, "copies", &now, 0) < 0 ||
            file_stamp(&now) != file_stamp(&first))
            return;
        usleep(1000);
    }
}

static bool shows_progress(const struct plan *plan)
{
    return plan->context->shows_progress && isatty(STDERR_FILENO);
}

void view_erase_progress(const struct plan *plan)
{
    if (shows_progress(plan))
        dprintf(STDERR_FILENO, "\r\033[K");
}

bool view_refresh(struct view *view, const struct plan *plan, struct error *error)
{
    const struct identity *identity = &plan->identity;
    int dir = view->draft->dir;
    struct refresh refresh = {
        .view = view,
        .error = error,
        .uid = identity->host_uid == geteuid() ? (uid_t)-1 : identity->host_uid,
        .gid = identity->host_gid == getegid() ? (gid_t)-1 : identity->host_gid,
        .next_report = shows_progress(plan) ? clock_now() + PROGRESS_INTERVAL : NEVER,
    };
    string_list hidden = hidden_paths(plan, view->arena);
    records_add(&refresh.hidden, view->arena, &hidden, 0);

    bool done = records_load(&refresh.before, view->arena, dir, "copies", error) &&
                refresh_directory(&refresh, "");
    if (refresh.reported)
        view_erase_progress(plan);
    if (!done)
        return false;
    if (records_add(&view->hidden, view->arena, &refresh.unreadable, RECORD_UNREADABLE) &&
        !records_save(&view->hidden, dir, "hidden", error))
        return false;
    if (records_equal(&refresh.before, &refresh.after))
        return true;
    if (!records_save(&refresh.after, dir, "copies", error))
        return false;
    await_next_tick(dir);
    return true;
}
