/* Finds the paths that commands have taken, and gives each new one its base. */
#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "store/draft/content.h"
#include "store/draft/layer.h"

struct scan {
    struct layer *layer;
    struct error *error;
    bool copy;
    int64_t since;
    record_list manifest, found;
};

/* What a directory passes on to the paths in it. */
struct heritage {
    bool covered;  /* the draft hides the host's entries */
    bool final;    /* an earlier scan gave a base to every entry that the host had */
    bool busy;     /* the host added or removed entries during the run */
    bool replaced; /* the host may have moved another directory here during the run */
};

static bool scan_directory(struct scan *scan, const char *dir, const struct sides *sides,
                           struct heritage above);

static bool changed_in_run(const struct scan *scan, const struct stat *host)
{
    return host->st_ctim.tv_sec * SECOND + host->st_ctim.tv_nsec >= scan->since;
}

/* Adding or removing an entry sets both times. A rename sets the ctime alone, and none inside. */
static bool moved_in_run(const struct scan *scan, const struct stat *host)
{
    return changed_in_run(scan, host) && (host->st_ctim.tv_sec != host->st_mtim.tv_sec ||
                                          host->st_ctim.tv_nsec != host->st_mtim.tv_nsec);
}

/* Reads the first byte of a mark that overlayfs left: 0 if it is empty, -1 if there is none. */
static bool read_mark(struct scan *scan, const char *path, const char *name, int *mark)
{
    scoped_fd fd = open_beneath(scan->layer->files.root, path, O_RDONLY | O_NONBLOCK, 0);
    unsigned char value[256] = {0};
    *mark = fd >= 0 && fgetxattr(fd, name, value, sizeof value) >= 0 ? value[0] : -1;
    return *mark >= 0 || errno != EACCES || fail_errno(scan->error, "read the draft's %s", path);
}

/* Whether the host changed a path between the start of the run and now. */
static bool find_stale(struct scan *scan, const char *path, const struct sides *sides,
                       struct heritage above, bool *stale)
{
    const struct stat *host = &sides->host;
    if (scan->copy) {
        const struct record *copied = records_find(&scan->manifest, path);
        *stale = !copied                  ? host->st_mode && !S_ISDIR(host->st_mode)
                 : S_ISDIR(host->st_mode) ? copied->mode != carried_mode(host)
                                          : copied->stamp != file_stamp(host);
        return true;
    }
    if (host->st_mode) {
        *stale = above.replaced ||
                 (S_ISDIR(host->st_mode) ? moved_in_run(scan, host) : changed_in_run(scan, host));
        return true;
    }

    /* The host has nothing here now. It had if overlayfs copied the draft's entry up. */
    int origin = -1;
    bool markable = S_ISREG(sides->ours.st_mode) || S_ISDIR(sides->ours.st_mode);
    if (above.busy && !above.covered && markable &&
        !read_mark(scan, path, "user.overlay.origin", &origin))
        return false;
    *stale = origin >= 0;
    return true;
}

static bool new_base(struct scan *scan, const char *path, const struct sides *sides,
                     struct heritage above, struct record *base)
{
    bool stale = false;
    *base = (struct record){.path = path};
    if (above.final)
        return true;
    if (!find_stale(scan, path, sides, above, &stale))
        return false;

    bool digest = !stale && sides->ours.st_mode && !records_enclose(&scan->layer->hidden, path);
    *base = layer_base(scan->layer, path, &sides->host, digest);
    base->flags |= stale ? RECORD_STALE : 0;
    return true;
}

static bool find_covers(struct scan *scan, const struct record *base, const struct sides *sides,
                        bool *covers)
{
    *covers = *covers || !S_ISDIR(sides->ours.st_mode);
    if (*covers)
        return true;
    if (scan->copy) {
        *covers = base->mode && (!S_ISDIR(base->mode) || base->flags & RECORD_COVERS);
        return true;
    }
    int opaque;
    if (!read_mark(scan, base->path, "user.overlay.opaque", &opaque))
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
    const record_list *bases = &scan->layer->bases;
    return known && known + 1 < bases->items + bases->count && lies_in(known[1].path, known->path);
}

static bool scan_taken(struct scan *scan, const char *path, const struct record *known,
                       const struct sides *sides, struct heritage above)
{
    struct record base = known ? *known : (struct record){0};
    struct heritage below = {.covered = above.covered};
    if ((!known && !new_base(scan, path, sides, above, &base)) ||
        !find_covers(scan, &base, sides, &below.covered))
        return false;

    bool ours_is_dir = S_ISDIR(sides->ours.st_mode), host_is_dir = S_ISDIR(sides->host.st_mode);
    below.final = above.final || (known && known->flags & (RECORD_COVERS | RECORD_UNLISTED));
    below.busy = host_is_dir && changed_in_run(scan, &sides->host);
    below.replaced = above.replaced || (host_is_dir && moved_in_run(scan, &sides->host));

    /* Both sides have made this directory, and from now on their entries merge. */
    if (ours_is_dir && host_is_dir && !below.covered && !base.mode)
        base = layer_base(scan->layer, path, &sides->host, false);

    /* Nothing in a new directory needs a base, so a huge one costs later runs nothing. */
    bool descend =
        host_is_dir || has_bases_below(scan, known) || (ours_is_dir && (scan->copy || base.mode));
    base.flags &= ~(RECORD_COVERS | RECORD_UNLISTED);
    base.flags |= below.covered ? RECORD_COVERS : descend ? 0 : RECORD_UNLISTED;
    *list_push(scan->layer->arena, &scan->found) = base;
    return !descend || scan_directory(scan, path, sides, below);
}

/* Where the draft has no directory, there is nothing new to find at or below a covering path. */
static void keep_bases(struct scan *scan, const struct record *known)
{
    const record_list *bases = &scan->layer->bases;
    for (const struct record *base = known;
         base < bases->items + bases->count && lies_in(base->path, known->path); base++)
        *list_push(scan->layer->arena, &scan->found) = *base;
}

/* Most paths are as the last scan left them, and need no look at the host. */
static bool scan_quickly(struct scan *scan, const char *path, const struct record *known,
                         bool maybe_untaken)
{
    struct stat ours;
    bool covers = known && known->flags & RECORD_COVERS;
    if (!(covers || maybe_untaken) || !tree_look(&scan->layer->files, path, &ours) ||
        S_ISDIR(ours.st_mode))
        return false;
    if (!covers)
        return is_as_copied(scan, path, &ours);
    /* In a copy, a file that the draft made and removed again leaves no trace. */
    if (!scan->copy || known->mode || ours.st_mode)
        keep_bases(scan, known);
    return true;
}

static bool scan_path(struct scan *scan, const char *path, struct heritage above)
{
    const struct record *known = records_find(&scan->layer->bases, path);
    bool maybe_untaken = scan->copy && !known && !above.covered;
    struct sides sides;
    if (scan_quickly(scan, path, known, maybe_untaken))
        return true;
    if (!layer_look(scan->layer, path, &sides, scan->error))
        return false;

    /* The draft made a directory and removed it again, unless the host has meanwhile made one that
     * merged with it. */
    if (scan->copy && known && !known->mode && !sides.ours.st_mode && !sides.skipped &&
        !S_ISDIR(sides.host.st_mode))
        return true;

    size_t before = scan->found.count;
    if (!scan_taken(scan, path, known, &sides, above))
        return false;
    if (maybe_untaken && !sides.skipped && scan->found.count == before + 1 &&
        is_as_copied(scan, path, &sides.ours))
        scan->found.count = before;
    return true;
}

static bool scan_directory(struct scan *scan, const char *dir, const struct sides *sides,
                           struct heritage above)
{
    struct layer *layer = scan->layer;
    string_list names = {0};
    if (S_ISDIR(sides->ours.st_mode) && !layer_list(layer, &layer->files, dir, &names, scan->error))
        return false;
    if (above.covered && !above.final && !records_enclose(&layer->hidden, dir) &&
        !layer_list(layer, &layer->host, dir, &names, scan->error))
        return false;
    if (above.covered || scan->copy)
        records_list(&layer->bases, layer->arena, dir, &names);
    if (!above.covered)
        records_list(&scan->manifest, layer->arena, dir, &names);

    sort_names(&names);
    each (name, &names)
        if (!scan_path(scan, path_join(layer->arena, dir, *name), above))
            return false;
    return true;
}

bool layer_scan(struct layer *layer, struct error *error)
{
    const struct store *store = layer->store;
    struct scan scan = {layer, error, store->method == DRAFT_COPY, store->since ?: NEVER};
    /* Between runs a copy may be half refreshed, and its bases say all. */
    if (scan.copy && !store->since)
        return true;
    if (scan.copy && !records_load(&scan.manifest, layer->arena, store->dir, "copies", error))
        return false;

    struct sides top;
    if (!layer_look(layer, "", &top, error) ||
        !scan_directory(&scan, "", &top,
                        (struct heritage){.busy = changed_in_run(&scan, &top.host)}))
        return false;
    layer->unsaved = layer->unsaved || !records_equal(&layer->bases, &scan.found);
    layer->bases = scan.found;
    return true;
}
