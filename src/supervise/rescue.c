#include "supervise/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/folder.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/table.h"
#include "base/text.h"
#include "limits/limits.h"
#include "plan/builder.h"
#include "store/draft/content.h"
#include "store/store.h"

enum {
    MAX_ENTRIES = 100000, /* for each kind of walk */
    MAX_NEW_FOLDERS = 2,  /* above a moved file. Deeper down are the trees of caches and tests */
    SAMPLE_SIZE = 64 * 1024,
};

/* A file or a folder that a walk has come to. */
struct spot {
    const char *path; /* from the walk's root */
    int dir;
    const char *name;     /* in `dir` */
    unsigned char type;   /* DT_UNKNOWN where the walk starts */
    unsigned new_folders; /* for the visitor, and handed down */
};

struct tour {
    bool (*visit)(struct tour *, struct spot *); /* says whether to enter it */
    void *data;
    size_t entries;
    bool is_done; /* the visitor has seen enough */
    int error;    /* why something was left out, or 0 */
};

/* Breadth first, so that the bound cuts off what lies deepest. It follows no link. */
static void take_tour(struct tour *tour, int root, const char *start)
{
    scoped_arena arena = {0};
    LIST(struct spot) queue = {0};
    struct spot first = {start, root, start, DT_UNKNOWN};
    if (tour->visit(tour, &first))
        *list_push(&arena, &queue) = first;
    for (size_t i = 0; i < queue.count && !tour->is_done; i++) {
        struct spot above = queue.items[i];
        scoped_folder folder;
        folder_open(&folder, root, above.path);
        for (const struct dirent64 *entry; !tour->is_done && (entry = folder_next(&folder));) {
            if (tour->entries++ >= MAX_ENTRIES) {
                tour->error = E2BIG;
                return;
            }
            struct spot spot = {path_join(&arena, above.path, entry->d_name), folder.fd,
                                entry->d_name, entry->d_type, above.new_folders};
            if (tour->visit(tour, &spot) && spot.type == DT_DIR)
                *list_push(&arena, &queue) = spot;
        }
        tour->error = folder.failed ? errno : tour->error;
    }
}

static int open_folder_of(struct arena *arena, const struct stray *stray)
{
    const char *name = path_below(path_parent(arena, stray->path), stray->scratch->dest);
    return open_beneath(stray->fd, *name ? name : ".", O_PATH | O_DIRECTORY, 0);
}

/* A file in scratch that was modified before it was made. */
struct suspect {
    struct stray *stray;
    const char *likeness;
    int64_t born;
};

struct inquiry {
    struct arena *arena;
    struct stray *stray; /* whose turn it is */
    LIST(struct suspect) suspects;
    int64_t last_born, last_change; /* of any suspect; to any folder of the host's */
    struct table outlines, missing; /* the suspects' likenesses, and whether an original is */
    size_t missing_count;
};

static int64_t time_of(struct statx_timestamp time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static bool look(const struct spot *spot, struct statx *status)
{
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME;
    return statx(spot->dir, spot->name, AT_SYMLINK_NOFOLLOW, wanted, status) == 0;
}

/* Some copies round the time. In a large file it is exact, since only the start is compared. */
static const char *outline_of(struct arena *arena, const struct statx *status)
{
    return arena_printf(arena, "%llu %lld.%u", status->stx_size, status->stx_mtime.tv_sec,
                        status->stx_size > SAMPLE_SIZE ? status->stx_mtime.tv_nsec : 0);
}

static const char *likeness_of(struct arena *arena, const struct spot *spot, const char *outline)
{
    char sample[SAMPLE_SIZE];
    scoped_fd fd = open_direct(spot->dir, spot->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    ssize_t size = fd < 0 ? 0 : read(fd, sample, sizeof sample);
    return arena_printf(arena, "%s %" PRIx64, outline, digest_of(1, sample, (size_t)MAX(size, 0)));
}

static bool visit_stray(struct tour *tour, struct spot *spot)
{
    struct inquiry *inquiry = tour->data;
    struct statx status;
    if (!look(spot, &status))
        return false;
    /* Before Linux 5.18 a tmpfs has no times of birth. */
    int64_t born = status.stx_mask & STATX_BTIME ? time_of(status.stx_btime)
                                                 : time_of(status.stx_ctime) - SECOND;
    bool is_old = time_of(status.stx_mtime) < born;
    if (S_ISDIR(status.stx_mode))
        return is_old || inquiry->stray->is_deliberate || ++spot->new_folders <= MAX_NEW_FOLDERS;
    /* Archives have whole seconds. Unlike tar, a move brings the time of access along too. */
    bool is_unpacked = !status.stx_mtime.tv_nsec && !inquiry->stray->is_deliberate &&
                       (spot->type != DT_UNKNOWN || time_of(status.stx_atime) >= born);
    if (!is_old || is_unpacked || !S_ISREG(status.stx_mode) || !status.stx_size)
        return false;

    struct arena *arena = inquiry->arena;
    const char *outline = outline_of(arena, &status), *likeness = likeness_of(arena, spot, outline);
    *list_push(arena, &inquiry->suspects) = (struct suspect){inquiry->stray, likeness, born};
    table_add(arena, &inquiry->outlines, outline);
    inquiry->missing_count += !table_get(&inquiry->missing, likeness);
    table_put(arena, &inquiry->missing, likeness, "yes");
    inquiry->last_born = MAX(inquiry->last_born, born);
    return false;
}

static bool visit_for_change(struct tour *tour, struct spot *spot)
{
    struct inquiry *inquiry = tour->data;
    struct statx status;
    if ((spot->type != DT_DIR && spot->type != DT_UNKNOWN) || !look(spot, &status))
        return false;
    /* Some file systems round to two seconds. */
    int64_t changed = time_of(status.stx_ctime) + (status.stx_ctime.tv_nsec ? 0 : 2 * SECOND);
    inquiry->last_change = MAX(inquiry->last_change, changed);
    tour->is_done = changed >= inquiry->last_born;
    return S_ISDIR(status.stx_mode) && !same(spot->name, ".git");
}

static bool is_missing(const struct inquiry *inquiry, const char *likeness)
{
    return same(table_get(&inquiry->missing, likeness) ?: "", "yes");
}

static bool visit_for_original(struct tour *tour, struct spot *spot)
{
    struct inquiry *inquiry = tour->data;
    struct statx status;
    if (spot->type == DT_DIR || !look(spot, &status) || !S_ISREG(status.stx_mode))
        return true;
    const char *outline = outline_of(inquiry->arena, &status);
    if (!table_get(&inquiry->outlines, outline))
        return false;
    const char *likeness = likeness_of(inquiry->arena, spot, outline);
    if (is_missing(inquiry, likeness)) {
        table_put(inquiry->arena, &inquiry->missing, likeness, "no");
        tour->is_done = --inquiry->missing_count == 0;
    }
    return false;
}

/* The workspace, and what --ro and --rw show, if their mounts have these flags. */
static void tour_host(struct tour *tour, const struct plan *plan, unsigned flags)
{
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && (mount->flags & flags) == flags && !tour->is_done &&
            (mount->rule || same(mount->dest, plan->workspace_dest)))
            take_tour(tour, AT_FDCWD, mount->source);
}

/* Nothing was moved to a scratch mount before this. */
static int64_t birth_of_mount(const struct stray *stray)
{
    struct statx status;
    bool is_known = look(&(struct spot){.dir = stray->fd, .name = "."}, &status);
    return is_known && status.stx_mask & STATX_BTIME ? time_of(status.stx_btime) : 1;
}

void rescue_find(const struct plan *plan, stray_list *strays)
{
    scoped_arena arena = {0};
    struct inquiry inquiry = {&arena};
    struct tour inside = {visit_stray, &inquiry}, changes = {visit_for_change, &inquiry},
                originals = {visit_for_original, &inquiry};
    each (stray, strays) {
        scoped_fd folder = open_folder_of(&arena, stray);
        inquiry.stray = stray;
        inside.error = 0;
        take_tour(&inside, folder, path_name(stray->path));
        if ((stray->is_in_doubt |= inside.error != 0))
            inquiry.last_born = MAX(inquiry.last_born, birth_of_mount(stray));
    }
    if (!inquiry.last_born)
        return;

    /* In doubt it is kept. */
    tour_host(&changes, plan, MOUNT_WRITABLE);
    int64_t last_change = changes.entries > MAX_ENTRIES ? NEVER : inquiry.last_change;
    each (stray, strays)
        stray->is_in_doubt = stray->is_in_doubt && birth_of_mount(stray) <= last_change;
    bool may_be_moved = false;
    each (suspect, &inquiry.suspects)
        may_be_moved |= suspect->born <= last_change;
    if (may_be_moved)
        tour_host(&originals, plan, 0);
    each (suspect, &inquiry.suspects)
        suspect->stray->is_moved |=
            suspect->born <= last_change && is_missing(&inquiry, suspect->likeness);
}

const char *rescue_folder(const struct plan *plan, struct arena *arena)
{
    errno = EACCES;
    if (!store_own_base(arena, plan->caller.state_dir))
        return NULL;
    const char *all = store_path(plan, arena, "rescued");
    scoped_fd record = store_open_record(plan, arena);
    return record >= 0 && make_directories(AT_FDCWD, all, 0700)
               ? mkdtemp(arena_printf(arena, "%s/XXXXXX", all))
               : NULL;
}

struct copying {
    const struct plan *plan;
    struct side from, to;
    uint64_t *taken;
    const char *refusal; /* the latest */
};

static const char *why_no_room(const struct copying *copying, int folder, uint64_t size)
{
    uint64_t disk = copying->plan->limits.disk, total = *copying->taken + size;
    /* Hard links could make a copy far larger than the scratch. */
    if (total > (2 * scratch_size(copying->plan->spec) ?: UINT64_MAX))
        return "it is more than twice --tmp-size";
    if (disk == DISK_UNGUARDED)
        return NULL;
    if (disk && total > disk)
        return "it is more than --disk allows";
    return limits_disk_has_room(folder, *copying->taken, size)
               ? NULL
               : "it would leave the disk nearly full, which only --disk none allows";
}

static bool visit_to_copy(struct tour *tour, struct spot *spot)
{
    struct copying *copying = tour->data;
    struct stat status;
    bool is_there = fstatat(spot->dir, spot->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!is_there || !is_carried(status.st_mode))
        return false;
    /* Each name of a file counts, and so does what has no data. */
    uint64_t size = (uint64_t)MAX(status.st_blocks, 1) * 512;
    struct attributes attributes = attributes_like(&status);
    attributes.mode |= S_ISDIR(status.st_mode) ? S_IRWXU : 0;
    int parent = side_parent(&copying->to, spot->path);
    const char *refusal = parent < 0 ? NULL : why_no_room(copying, parent, size);
    if (refusal) {
        copying->refusal = refusal;
        return false;
    }
    if (parent < 0 || !content_make(&copying->from, spot->path, parent, spot->name, &attributes)) {
        tour->error = errno;
        return false;
    }
    *copying->taken += size;
    return S_ISDIR(status.st_mode);
}

const char *rescue_copy(const struct plan *plan, const struct stray *stray, const char *folder,
                        uint64_t *taken)
{
    scoped_arena arena = {0};
    struct copying copying = {plan, .taken = taken};
    struct tour tour = {visit_to_copy, &copying};
    scoped_fd source = open_folder_of(&arena, stray);
    if (source < 0 || !side_open(&copying.from, source, "."))
        return strerror(errno);
    if (side_open(&copying.to, AT_FDCWD, folder))
        take_tour(&tour, source, path_name(stray->path));
    else
        tour.error = errno;
    side_close(&copying.from);
    side_close(&copying.to);
    if (copying.refusal || !tour.error)
        return copying.refusal;
    return tour.error == E2BIG ? "it has too many files" : strerror(tour.error);
}
