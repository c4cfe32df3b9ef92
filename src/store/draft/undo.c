#include "store/draft/undo.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "store/store.h"

static int newest_first(const void *left, const void *right)
{
    uint64_t one = undo_number(*(const char *const *)left);
    uint64_t other = undo_number(*(const char *const *)right);
    return (one < other) - (one > other);
}

static string_list sorted(string_list names)
{
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, newest_first);
    return names;
}

string_list undo_names(const struct plan *plan, struct arena *arena)
{
    string_list names = {0};
    struct error ignored;
    draft_names(plan, "undo", arena, &names, &ignored);
    return sorted(names);
}

string_list undo_expired(struct arena *arena, const char *folder)
{
    scoped_fd dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    string_list names = {0}, expired = {0};
    list_directory(arena, dir, ".", &names);
    names = sorted(names);

    uint64_t total = 0;
    each (name, &names) {
        const char *format = path_join(arena, *name, "format");
        char text[256];
        struct stat status;
        if (name > names.items && read_setting(dir, format, text, sizeof text))
            total += text_field(text, "kept");
        bool is_old = fstatat(dir, *name, &status, 0) == 0 &&
                      time(NULL) - status.st_mtime > (time_t)UNDO_DAYS * 24 * 60 * 60;
        if (is_old || total > MOST_UNDO_BYTES || name - names.items >= MOST_UNDO_RECORDS)
            *list_push(arena, &expired) = *name;
    }
    return expired;
}

static void remove_expired(struct arena *arena, const char *folder)
{
    string_list names = undo_expired(arena, folder);
    each (name, &names)
        if (remove_all(AT_FDCWD, arena_printf(arena, "%s/%s/format", folder, *name)))
            remove_all(AT_FDCWD, path_join(arena, folder, *name));
}

/* Applying NAME leaves the record NAME@NUMBER. Undoing that leaves the draft NAME, if it is free.
 */
static bool open_new(struct draft *draft, const char *applied, const struct plan *plan,
                     struct arena *arena, struct error *error)
{
    enum { MOST_TRIES = 100 };
    const char *folder = store_path(plan, arena, "undo");
    if (!make_directories(AT_FDCWD, folder, 0700))
        return fail_errno(error, "create %s", folder);
    string_list records = undo_names(plan, arena);
    uint64_t last = records.count ? undo_number(records.items[0]) : 0;
    const char *stem = arena_strndup(arena, applied, strcspn(applied, "@"));
    for (unsigned try = 1; try <= MOST_TRIES; try++) {
        const char *name = !undo_number(applied)
                               ? arena_printf(arena, "%s@%" PRIu64, stem, last + try)
                           : try == 1 ? stem
                                      : arena_printf(arena, "%.120s-%u", stem, try);
        bool opened = draft_open(draft, plan, name, USE_RUN, arena, error);
        if (opened && draft->method == DRAFT_AUTO)
            return true;
        if (opened)
            fail(error, "draft %s exists", name);
        draft_close(draft);
    }
    return fail_within(error, "cannot keep what would be replaced");
}

/* The changes that will be written, and the directories above them. */
static void list_paths(struct view *view, const struct changes *changes, struct table *written)
{
    string_list paths = {0};
    struct table listed = {0};
    each (change, &changes->list) {
        if (!change_is_written(change))
            continue;
        table_put(view->arena, written, change->path, change);
        for (const char *path = change->path; *path != '/' && table_add(view->arena, &listed, path);
             path = path_parent(view->arena, path))
            *list_push(view->arena, &paths) = path;
    }
    records_add(&view->bases, view->arena, &paths, 0);
}

static struct record base_after(const struct change *change, struct side *files)
{
    mode_t before = change->before.mode, after = change->after.mode;
    struct record base = {change->path, .mode = after};
    if (!S_ISDIR(before))
        base.flags |= RECORD_COVERS;
    if (before && !S_ISDIR(before))
        base.flags |= RECORD_AWAITED;
    if (change_displaces(change))
        base.flags |= RECORD_VACATED;
    if (after && !S_ISDIR(after) && change->after.size <= LARGEST_DIGESTED)
        view_digest(files, &base);
    return base;
}

static bool copy_entry(struct view *view, const char *path, const struct stat *host, int at,
                       const char *name)
{
    struct attributes attributes = attributes_like(host);
    return content_make(&view->host, path, at, name, &attributes);
}

bool undo_begin(struct undo *undo, const struct changes *changes, struct view *applied,
                const struct plan *plan, struct error *error)
{
    struct view *view = &undo->view;
    struct draft *draft = &undo->draft;
    if (!open_new(draft, applied->draft->name, plan, applied->arena, error) ||
        !draft_make_folders(draft, plan, error) || !view_open(view, draft, applied->arena, error))
        return false;

    struct table written = {0};
    list_paths(view, changes, &written);
    each (base, &view->bases) {
        const char *path = base->path;
        const struct change *change = table_get(&written, path);
        struct stat host;
        if (!side_look(&view->host, path, &host) ||
            (S_ISDIR(host.st_mode) &&
             !copy_entry(view, path, &host, side_parent(&view->files, path), path_name(path))))
            return fail_errno(error, "keep %s in %s", path, draft->path);
        *base = change ? base_after(change, &applied->files) : view_base(view, path, &host, false);
        draft->kept_size += (uint64_t)host.st_blocks * 512;
    }
    view->unsaved = true;
    return view_save(view, error) && records_save(&applied->hidden, draft->dir, "hidden", error) &&
           draft_set_method(draft, DRAFT_COPY, error);
}

/* A move or a link costs no space, and also catches a write through a descriptor that is open. */
bool undo_keep(struct undo *undo, const struct change *change, bool may_move)
{
    struct view *view = &undo->view;
    const char *path = change->path, *name = path_name(path);
    int from = side_parent(&view->host, path), to = side_parent(&view->files, path);
    struct stat host;
    if (!is_carried(change->before.mode))
        return true;
    if (!side_look(&view->host, path, &host))
        return false;
    /* A sandbox may write to a draft's file, so that must have no other name on the host. */
    if ((host.st_nlink == 1 || undo_number(undo->draft.name)) &&
        (may_move ? renameat(from, name, to, name) : linkat(from, name, to, name, 0)) == 0) {
        undo->is_needed |= may_move;
        return true;
    }
    if (undo->copied + (uint64_t)host.st_blocks * 512 > MOST_UNDO_BYTES) {
        *list_push(view->arena, &undo->too_large) = path;
        return true;
    }
    undo->copied += (uint64_t)host.st_blocks * 512;

    /* A copy that is cut short must not pass for the old file. */
    int dir = undo->draft.dir;
    return copy_entry(view, path, &host, dir, "partial") && renameat(dir, "partial", to, name) == 0;
}

void undo_forget(struct undo *undo, const struct change *change)
{
    unlinkat(side_parent(&undo->view.files, change->path), path_name(change->path), 0);
}

/* A run would have to fill a copy with the whole workspace. An overlay lacks only its deletions. */
static bool turn_into_overlay(struct view *view, const struct plan *plan, struct error *error)
{
    enum draft_method method;
    if (!draft_choose_method(&NO_DRAFT, plan, &method, error) || method != DRAFT_OVERLAY)
        return false;
    each (base, &view->bases)
        base->flags |= base->flags & RECORD_AWAITED ? 0 : RECORD_APPLIED;
    return view_add_whiteouts(view, error) && draft_set_method(view->draft, DRAFT_OVERLAY, error);
}

/* A file that was too large for a digest is known by its stamp, which it has only now. */
void undo_end(struct undo *undo, const struct plan *plan)
{
    struct view *view = &undo->view;
    struct error ignored;
    if (!undo->is_needed) {
        draft_drop(&undo->draft, &ignored);
        return;
    }
    each (base, &view->bases) {
        struct stat host;
        if (S_ISREG(base->mode) && !(base->flags & (RECORD_DIGEST | RECORD_INDEX)) &&
            side_look(&view->host, base->path, &host)) {
            base->stamp = file_stamp(&host);
            view->unsaved = true;
        }
    }
    view_save(view, &ignored);
    if (undo_number(undo->draft.name))
        remove_expired(view->arena, path_parent(view->arena, undo->draft.path));
    else
        turn_into_overlay(view, plan, &ignored);
}

void undo_close(struct undo *undo)
{
    view_close(&undo->view);
    draft_close(&undo->draft);
}
