/* Finds the paths that commands have changed, and gives each new one its base. */
#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/kernel.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"
#include "store/draft/view.h"

struct scan {
    struct view *view;
    struct error *error;
    bool copy;
    int64_t since;
    bool has_applied; /* some base has RECORD_APPLIED */
    record_list manifest, found;
};

/* What is known about the directory that holds a path. */
struct parent {
    bool covered;  /* the draft hides the host's entries */
    bool final;    /* an earlier scan gave a base to every entry that the host had */
    bool quiet;    /* in an overlay, no command added or removed entries during the run */
    bool busy;     /* the host added or removed entries during the run */
    bool replaced; /* the host may have moved another directory here during the run */
};

static bool scan_directory(struct scan *scan, const char *dir, const struct pair *pair,
                           struct parent above);

static bool changed_in_run(const struct scan *scan, const struct stat *host)
{
    return stamp_of(host).changed >= scan->since;
}

/* Writing sets both times, as does adding an entry. A rename or a chmod sets the ctime alone. */
static bool was_last_written(const struct stat *host)
{
    return host->st_ctim.tv_sec == host->st_mtim.tv_sec &&
           host->st_ctim.tv_nsec == host->st_mtim.tv_nsec;
}

/*
 * Whether the overlay's directory shows the host's. It gives the host's inode number for a file,
 * and for a directory too if the draft is on the same file system.
 */
static bool shows_directory(int shown, int host, int *tries)
{
    struct stat status, seen;
    if (fstat(host, &status) == 0 && fstat(shown, &seen) == 0 && status.st_ino == seen.st_ino)
        return true;
    scoped_folder folder;
    folder_open(&folder, host, ".");
    for (const struct dirent64 *entry; (entry = folder_next(&folder)) && --*tries > 0;) {
        if (entry->d_type != DT_DIR) {
            if (fstatat(host, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                status.st_nlink == 1 && status.st_ino == stamp_at(shown, entry->d_name).inode)
                return true;
            continue;
        }
        scoped_fd ours = open_beneath(shown, entry->d_name, O_PATH | O_DIRECTORY, 0);
        scoped_fd theirs = open_beneath(host, entry->d_name, O_PATH | O_DIRECTORY, 0);
        if (ours >= 0 && theirs >= 0 && shows_directory(ours, theirs, tries))
            return true;
    }
    return false;
}

/*
 * A directory that is moved here changes its own ctime and its parent's, and none inside. But so
 * does ordinary work in both. The plan knows many directories. For the rest the overlay can tell,
 * because it goes on showing the directory that the command saw for as long as that is in the
 * kernel's cache.
 */
static bool may_be_replaced(const struct scan *scan, const char *path, const struct stat *host,
                            struct parent above)
{
    if (above.replaced || !above.busy || !S_ISDIR(host->st_mode) || !changed_in_run(scan, host))
        return above.replaced;
    each (folder, &scan->view->draft->folders)
        if (folder->inode == host->st_ino && same(folder->path, path))
            return false;
    scoped_fd shown = sys_openat2(scan->view->draft->overlay, path, O_PATH | O_DIRECTORY, 0,
                                  RESOLVE_CACHED | RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    scoped_fd theirs = side_open_path(&scan->view->host, path, O_PATH | O_DIRECTORY);
    int tries = 64;
    return shown < 0 || theirs < 0 || !shows_directory(shown, theirs, &tries);
}

/* For a stale file: whether the host has only written to one that was there before the run. */
static bool was_there_before(const struct scan *scan, const char *path, const struct stat *host,
                             struct parent above)
{
    if (scan->copy)
        return records_find(&scan->manifest, path);
    struct statx status;
    return !above.replaced && was_last_written(host) &&
           statx(side_parent(&scan->view->host, path), path_name(path), AT_SYMLINK_NOFOLLOW,
                 STATX_BTIME, &status) == 0 &&
           status.stx_mask & STATX_BTIME &&
           status.stx_btime.tv_sec * SECOND + status.stx_btime.tv_nsec < scan->since;
}

/* Reads the first byte of a mark that overlayfs left: 0 if it is empty, -1 if there is none. */
static bool read_mark(struct scan *scan, const char *path, const char *name, int *mark)
{
    scoped_fd fd = side_open_path(&scan->view->files, path, O_RDONLY | O_NONBLOCK);
    unsigned char value[256] = {0};
    *mark = fd >= 0 && fgetxattr(fd, name, value, sizeof value) >= 0 ? value[0] : -1;
    return *mark >= 0 || errno != EACCES || fail_errno(scan->error, "read the draft's %s", path);
}

/* Whether the host changed a path between the start of the run and now. */
static bool find_stale(struct scan *scan, const char *path, const struct pair *pair,
                       struct parent above, bool *stale)
{
    const struct stat *host = &pair->host;
    if (scan->copy) {
        const struct record *copied = records_find(&scan->manifest, path);
        *stale = !copied                  ? is_carried(host->st_mode) && !S_ISDIR(host->st_mode)
                 : S_ISDIR(host->st_mode) ? copied->mode != carried_mode(host)
                                          : copied->stamp != file_stamp(host);
        return true;
    }
    if (host->st_mode) {
        /* New entries do not change a directory itself, but their time can hide a chmod. */
        bool only_filled =
            S_ISDIR(host->st_mode) && was_last_written(host) &&
            (!S_ISDIR(pair->draft.st_mode) || carried_mode(&pair->draft) == carried_mode(host));
        *stale = may_be_replaced(scan, path, host, above) ||
                 (changed_in_run(scan, host) && !only_filled);
        return true;
    }

    /* The host has nothing here now. Unless a rename tells, it had if overlayfs copied it up. */
    const bool *had = table_get(&scan->view->draft->renamed_to, path);
    if (had) {
        *stale = *had;
        return true;
    }
    int origin = -1;
    bool markable = S_ISREG(pair->draft.st_mode) || S_ISDIR(pair->draft.st_mode);
    if ((above.busy || above.replaced) && !above.covered && markable &&
        !read_mark(scan, path, ORIGIN_MARK, &origin))
        return false;
    *stale = origin >= 0;
    return true;
}

static bool new_base(struct scan *scan, const char *path, const struct pair *pair,
                     struct parent above, struct record *base)
{
    bool stale = false;
    *base = (struct record){.path = path};
    if (above.final)
        return true;
    if (!find_stale(scan, path, pair, above, &stale))
        return false;

    struct view *view = scan->view;
    bool digest = !stale && is_blob(pair->host.st_mode) && !records_enclose(&view->hidden, path) &&
                  (pair->draft.st_mode || view_can_spend(view, &pair->host));
    *base = view_base(view, path, &pair->host, digest);
    if (digest && S_ISREG(pair->draft.st_mode))
        view_keep_original(view, base, &pair->host);
    if (stale) {
        base->flags =
            RECORD_STALE | (was_there_before(scan, path, &pair->host, above) ? RECORD_SEEN : 0);
        base->content = (uint64_t)scan->since;
    }
    return true;
}

static bool find_covers(struct scan *scan, const struct record *base, const struct pair *pair,
                        bool *covers)
{
    *covers = *covers || !S_ISDIR(pair->draft.st_mode);
    if (*covers)
        return true;
    if (scan->copy) {
        *covers = base->mode && (!S_ISDIR(base->mode) || base->flags & RECORD_COVERS);
        return true;
    }
    int opaque;
    if (!read_mark(scan, base->path, OPAQUE_MARK, &opaque))
        return false;
    *covers = opaque == 'y';
    return true;
}

/* In a copy: whether the entry is still as it was copied. A directory's entries may not be. */
static bool is_as_copied(const struct scan *scan, const char *path, const struct stat *ours)
{
    const struct record *copied = records_find(&scan->manifest, path);
    if (!copied)
        return !ours->st_mode;
    return S_ISDIR(ours->st_mode) ? copied->mode == carried_mode(ours)
                                  : copied->content == file_stamp(ours);
}

static bool has_bases_below(const struct scan *scan, const struct record *known)
{
    const record_list *bases = &scan->view->bases;
    return known && known + 1 < bases->items + bases->count && lies_in(known[1].path, known->path);
}

static bool scan_changed(struct scan *scan, const char *path, const struct record *known,
                         const struct pair *pair, struct parent above)
{
    struct record base = known ? *known : (struct record){0};
    struct parent below = {.covered = above.covered};
    if ((!known && !new_base(scan, path, pair, above, &base)) ||
        !find_covers(scan, &base, pair, &below.covered))
        return false;

    bool ours_is_dir = S_ISDIR(pair->draft.st_mode), host_is_dir = S_ISDIR(pair->host.st_mode);
    below.final = above.final || (known && known->flags & (RECORD_COVERS | RECORD_UNLISTED));
    below.busy = host_is_dir && changed_in_run(scan, &pair->host);
    below.replaced = !scan->copy && may_be_replaced(scan, path, &pair->host, above);

    /* Both sides have made this directory, and from now on their entries merge. */
    if (ours_is_dir && host_is_dir && !below.covered && !base.mode)
        base = view_base(scan->view, path, &pair->host, false);

    /* Nothing in a new directory needs a base, so a huge one costs later runs nothing. */
    bool descend =
        host_is_dir || has_bases_below(scan, known) || (ours_is_dir && (scan->copy || base.mode));
    base.flags &= ~(RECORD_COVERS | RECORD_UNLISTED);
    base.flags |= below.covered ? RECORD_COVERS : descend ? 0 : RECORD_UNLISTED;
    *list_push(scan->view->arena, &scan->found) = base;
    return !descend || scan_directory(scan, path, pair, below);
}

/* Where the draft has no directory, there is nothing new to find at or below a covering path. */
static void keep_bases(struct scan *scan, const struct record *known)
{
    const record_list *bases = &scan->view->bases;
    for (const struct record *base = known;
         base < bases->items + bases->count && lies_in(base->path, known->path); base++)
        *list_push(scan->view->arena, &scan->found) = *base;
}

/* Most paths are as the last scan left them, and need no look at the host. */
static bool scan_quickly(struct scan *scan, const char *path, const struct record *known,
                         bool maybe_as_copied)
{
    struct stat ours;
    bool covers = known && known->flags & RECORD_COVERS;
    if (!(covers || maybe_as_copied) || !side_look(&scan->view->files, path, &ours) ||
        S_ISDIR(ours.st_mode))
        return false;
    if (!covers)
        return is_as_copied(scan, path, &ours);
    /* In a copy, a file that the draft made and removed again leaves no trace. */
    if (!scan->copy || known->mode || ours.st_mode)
        keep_bases(scan, known);
    return true;
}

static bool scan_path(struct scan *scan, const char *path, struct parent above)
{
    const struct record *known = records_find(&scan->view->bases, path);
    bool maybe_as_copied = scan->copy && !known && !above.covered;
    struct pair pair;
    if (above.quiet && known && known->flags & RECORD_COVERS) {
        keep_bases(scan, known);
        return true;
    }
    if (scan_quickly(scan, path, known, maybe_as_copied))
        return true;
    if (!view_look(scan->view, path, &pair, scan->error))
        return false;

    /* The draft made a directory and removed it again, unless the host has meanwhile made one that
     * merged with it. */
    if (scan->copy && known && !known->mode && !pair.draft.st_mode && !pair.skipped &&
        !S_ISDIR(pair.host.st_mode))
        return true;

    size_t before = scan->found.count;
    if (!scan_changed(scan, path, known, &pair, above))
        return false;
    if (maybe_as_copied && !pair.skipped && scan->found.count == before + 1 &&
        is_as_copied(scan, path, &pair.draft))
        scan->found.count = before;
    return true;
}

static void list_applied(struct view *view, const char *dir, string_list *names)
{
    string_list known = {0};
    records_list(&view->bases, view->arena, dir, &known);
    each (name, &known)
        if (records_find(&view->bases, path_join(view->arena, dir, *name))->flags & RECORD_APPLIED)
            *list_push(view->arena, names) = *name;
}

static bool scan_directory(struct scan *scan, const char *dir, const struct pair *pair,
                           struct parent above)
{
    struct view *view = scan->view;
    string_list names = {0};
    if (S_ISDIR(pair->draft.st_mode) && !view_list(view, &view->files, dir, &names, scan->error))
        return false;
    if (above.covered && !above.final && !records_enclose(&view->hidden, dir) &&
        !view_list(view, &view->host, dir, &names, scan->error))
        return false;
    if (above.covered || scan->copy)
        records_list(&view->bases, view->arena, dir, &names);
    else if (scan->has_applied)
        list_applied(view, dir, &names);
    if (!above.covered)
        records_list(&scan->manifest, view->arena, dir, &names);

    above.quiet = !scan->copy && !changed_in_run(scan, &pair->draft);
    sort_names(&names);
    each (name, &names)
        if (!scan_path(scan, path_join(view->arena, dir, *name), above))
            return false;
    return true;
}

bool view_scan(struct view *view, struct error *error)
{
    const struct draft *draft = view->draft;
    struct scan scan = {view, error, draft->method == DRAFT_COPY, draft->since ?: NEVER};
    /* Between runs a copy may be half refreshed, and its bases say all. */
    if (scan.copy && !draft->since)
        return true;
    if (scan.copy && !records_load(&scan.manifest, view->arena, draft->dir, "copies", error))
        return false;

    each (base, &view->bases)
        scan.has_applied |= (base->flags & RECORD_APPLIED) != 0;

    struct pair top;
    if (!view_look(view, "", &top, error))
        return false;
    struct parent start = {.busy = changed_in_run(&scan, &top.host),
                           .replaced = !scan.copy && draft->top_inode &&
                                       draft->top_inode != top.host.st_ino};
    if (!scan_directory(&scan, "", &top, start))
        return false;
    view->unsaved = view->unsaved || !records_equal(&view->bases, &scan.found);
    view->bases = scan.found;
    return true;
}
