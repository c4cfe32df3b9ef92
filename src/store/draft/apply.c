#include "store/draft/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/stamp.h"
#include "base/text.h"

/* Beyond this, one sync of the whole file system is quicker than one for each file. */
enum { MOST_SYNCED_SINGLY = 32 };

#define SCRATCH_SUFFIX ".hutch-apply"

struct writer {
    struct view *view;
    struct undo *undo;
    struct error *error;
    bool sync_singly, is_root;

    /* Each entry is built beside its place, under a name that nothing else has. */
    const char *scratch;
    int scratch_note; /* the draft's file that says where */
};

bool clear_scratch(const struct draft *draft)
{
    scoped_arena arena = {0};
    const char *path = read_file(&arena, draft->dir, "scratch", (size_t)2 * LONGEST_PATH, NULL);
    if (!path)
        return errno == ENOENT;
    struct side host;
    int parent = side_open(&host, AT_FDCWD, draft->workspace) ? side_parent(&host, path) : -1;
    bool gone = !ends_with(path, SCRATCH_SUFFIX) ||
                (parent < 0 ? errno != EACCES : remove_all(parent, path_name(path)));
    side_close(&host);
    return gone && unlinkat(draft->dir, "scratch", 0) == 0;
}

static bool fail_changed(struct writer *writer, const struct change *change)
{
    return fail(writer->error, "%s changed while the draft was being applied", change->path);
}

/* The user may still be editing. The ctime is no test: apply itself moves that of a hard link. */
static bool is_unchanged(struct writer *writer, const struct change *change, bool vacated)
{
    const struct entry *before = vacated ? &(struct entry){0} : &change->before;
    struct stat now;
    if (!side_look(&writer->view->host, change->path, &now))
        return fail_errno(writer->error, "look at %s", change->path);
    if (carried_mode(&now) == before->mode && now.st_ino == before->inode &&
        (!S_ISREG(before->mode) ||
         ((uint64_t)now.st_size == before->size && now.st_mtim.tv_sec == before->modified.tv_sec &&
          now.st_mtim.tv_nsec == before->modified.tv_nsec)))
        return true;
    return fail_changed(writer, change);
}

static bool keep_old(struct writer *writer, const struct change *change, bool may_move)
{
    return undo_keep(writer->undo, change, may_move) ||
           fail_errno(writer->error, "keep the old %s in %s", change->path,
                      writer->undo->draft.path);
}

/* Takes the outcome of a step that changes the workspace if it succeeds. */
static bool wrote(struct writer *writer, bool succeeded)
{
    writer->undo->is_needed |= succeeded;
    return succeeded;
}

static bool remove_old(struct writer *writer, const struct change *change)
{
    struct side *host = &writer->view->host;
    const char *path = change->path;
    bool is_dir = S_ISDIR(change->before.mode);
    struct stat left;
    if (!is_dir && (!is_unchanged(writer, change, false) || !keep_old(writer, change, true)))
        return false;
    if (side_look(host, path, &left) && !left.st_mode)
        return true;
    int flags = is_dir ? AT_REMOVEDIR : 0;
    return is_unchanged(writer, change, false) &&
           (wrote(writer, unlinkat(side_parent(host, path), path_name(path), flags) == 0) ||
            fail_errno(writer->error, "remove %s", path));
}

static struct attributes attributes_of(const struct writer *writer, const struct change *change)
{
    struct attributes attributes = {change->after.mode, -1, -1, .sync = writer->sync_singly};
    /* A replaced file keeps its owner. Root gives a new one to whoever the sandbox wrote as. */
    const struct entry *model = change->before.mode ? &change->before : &change->after;
    if (writer->is_root || (change->before.mode && change->before.gid != change->after.gid)) {
        attributes.uid = writer->is_root ? model->uid : (uid_t)-1;
        attributes.gid = model->gid;
    }
    /* Sources get the time now. What was built from them stays older, and is built again. */
    if (change->class == CHANGE_IGNORED)
        attributes.modified = &change->after.modified;
    if (S_ISDIR(attributes.mode))
        attributes.mode |= S_IRWXU;
    return attributes;
}

static bool make_scratch(struct writer *writer, const struct change *change, int parent)
{
    scoped_arena arena = {0};
    int folder_size = (int)(path_name(change->path) - change->path);
    const char *path = arena_printf(&arena, "%.*s%s", folder_size, change->path, writer->scratch);
    struct attributes attributes = attributes_of(writer, change);
    return pwrite(writer->scratch_note, path, strlen(path) + 1, 0) > 0 &&
           content_make(&writer->view->files, change->path, parent, writer->scratch, &attributes);
}

/*
 * A plain rename would destroy a file that the user saved a moment ago. After an exchange it is
 * clear what was replaced. NFS and some others have only the plain one.
 */
static bool put_in_place(struct writer *writer, const struct change *change, int parent,
                         bool replaces)
{
    const char *name = path_name(change->path), *scratch = writer->scratch;
    if (renameat2(parent, scratch, parent, name, replaces ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
        return (errno == EINVAL && renameat(parent, scratch, parent, name) == 0) ||
               fail_errno(writer->error, "write %s", change->path);
    if (!replaces || stamp_at(parent, scratch).inode == change->before.inode)
        return true;
    renameat2(parent, scratch, parent, name, RENAME_EXCHANGE);
    return fail_changed(writer, change);
}

static bool write_new(struct writer *writer, const struct change *change)
{
    bool vacated = change_displaces(change), replaces = change->before.mode && !vacated;
    int parent = side_parent(&writer->view->host, change->path);
    if (parent < 0 || !make_scratch(writer, change, parent))
        return fail_errno(writer->error, "write %s", change->path);
    if (replaces && !keep_old(writer, change, false))
        return false;
    if (!is_unchanged(writer, change, vacated) ||
        !wrote(writer, put_in_place(writer, change, parent, replaces))) {
        if (replaces)
            undo_forget(writer->undo, change);
        return false;
    }
    return !replaces || remove_all(parent, writer->scratch) ||
           fail_errno(writer->error, "remove the old %s", change->path);
}

static bool set_directory_mode(struct writer *writer, const struct change *change)
{
    scoped_fd dir = side_open_path(&writer->view->host, change->path, O_RDONLY | O_DIRECTORY);
    struct stat now;
    return (dir >= 0 && fstat(dir, &now) == 0 &&
            fchmod(dir, (change->after.mode & ALLPERMS) | (now.st_mode & S_ISGID)) == 0) ||
           fail_errno(writer->error, "set the mode of %s", change->path);
}

/* A path is empty for a moment when a directory and a file swap. The next apply must know why. */
static bool make_room(struct writer *writer, const struct changes *changes)
{
    struct view *view = writer->view;
    each (change, &changes->list) {
        struct record *base = records_find(&view->bases, change->path);
        if (change_is_written(change) && change_displaces(change) && base) {
            base->flags |= RECORD_VACATED;
            view->unsaved = true;
        }
    }
    if (!view_save(view, writer->error))
        return false;

    each (change, &changes->list) {
        if (!change_is_written(change) || !change_displaces(change))
            continue;
        for (size_t i = S_ISDIR(change->before.mode) ? change->inner + 1 : 1; i--;)
            if (!remove_old(writer, change + i))
                return false;
    }
    return true;
}

/* Refs and the index come after the objects that they name. */
static bool comes_late(const struct change *change)
{
    return change->class == CHANGE_GIT_DATA && !S_ISDIR(change->after.mode) &&
           !strstr(change->path, "/objects/");
}

static bool write_entries(struct writer *writer, const struct changes *changes, bool late)
{
    each (change, &changes->list) {
        bool stays_directory = S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode);
        if (change_is_written(change) && change->after.mode && !stays_directory &&
            comes_late(change) == late && !write_new(writer, change))
            return false;
    }
    return true;
}

static bool sync_workspace(struct writer *writer)
{
    scoped_fd top = side_open_path(&writer->view->host, "", O_RDONLY);
    return writer->sync_singly || (top >= 0 && syncfs(top) == 0) ||
           fail_errno(writer->error, "write the workspace to disk");
}

/* Last, so that a renamed file is never missing under both names. */
static bool finish_entries(struct writer *writer, const struct changes *changes)
{
    for (size_t i = changes->list.count; i--;) {
        const struct change *change = &changes->list.items[i];
        if (!change_is_written(change))
            continue;
        if (S_ISDIR(change->after.mode) &&
            (S_ISDIR(change->before.mode) || (change->after.mode & S_IRWXU) != S_IRWXU) &&
            !wrote(writer, set_directory_mode(writer, change)))
            return false;
        struct stat now;
        if (change->after.mode ||
            (side_look(&writer->view->host, change->path, &now) && !now.st_mode))
            continue;
        if (!remove_old(writer, change))
            return false;
    }
    return true;
}

bool changes_apply(const struct changes *changes, struct view *view, struct undo *undo,
                   struct error *error)
{
    size_t files = 0;
    each (change, &changes->list)
        files += change_is_written(change) && S_ISREG(change->after.mode);
    uint64_t number;
    scoped_fd note = openat(view->draft->dir, "scratch", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (note < 0 || getrandom(&number, sizeof number, 0) != sizeof number)
        return fail_errno(error, "write %s/scratch", view->draft->path);

    struct writer writer = {view,
                            undo,
                            error,
                            files <= MOST_SYNCED_SINGLY,
                            geteuid() == 0,
                            arena_printf(view->arena, ".%016" PRIx64 SCRATCH_SUFFIX, number),
                            note};
    bool done = make_room(&writer, changes) && write_entries(&writer, changes, false) &&
                write_entries(&writer, changes, true) && sync_workspace(&writer) &&
                finish_entries(&writer, changes);
    clear_scratch(view->draft);
    return done;
}

/* The draft may have the only copy of its own edits, so a full disk must not cut the file short. */
static bool overwrite(int fd, const char *text, size_t size)
{
    if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) < 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        return false;
    return write_all(fd, text, size) && ftruncate(fd, (off_t)size) == 0;
}

/* The base comes last. If it is missing, the same merge is made again, with the same result. */
bool merge_into_draft(const struct merge *merge, struct view *view, struct error *error)
{
    struct entry *after = &merge->target->after;
    const char *path = merge->target->path;
    int dir = view->draft->dir;
    /* A mounted overlay would go on using a file that was replaced under it. */
    bool in_place = view->draft->is_mounted;
    scoped_fd fd = in_place ? side_open_path(&view->files, path, O_WRONLY | O_NONBLOCK)
                   : remove_all(dir, "merged")
                       ? openat(dir, "merged", O_WRONLY | O_CREAT | O_CLOEXEC, 0600)
                       : -1;
    if (fd < 0 || !overwrite(fd, merge->text, merge->size) ||
        fchmod(fd, merge->mode & ACCESSPERMS) < 0 ||
        (geteuid() == 0 && fchown(fd, after->uid, after->gid) < 0) ||
        (!in_place &&
         renameat(dir, "merged", side_parent(&view->files, path), path_name(path)) < 0))
        return fail_errno(error, "write the merged %s into the draft", path);
    after->mode = merge->mode;
    after->size = merge->size;

    struct stat host;
    side_look(&view->host, merge->change->path, &host);
    struct record base = view_base(view, merge->change->path, &host, true);
    if (!is_unchanged(&(struct writer){view, .error = error}, merge->change, false))
        return false;
    base.flags |= RECORD_COVERS;
    *records_find(&view->bases, base.path) = base;
    view->unsaved = true;
    return true;
}

/* A directory goes in one step: if it covers the host's, each missing entry is a deletion. */
static bool remove_from_overlay(struct view *view, const char *path, struct error *error)
{
    int dir = view->draft->dir, parent = side_parent(&view->files, path);
    return (remove_all(dir, "trash") && parent >= 0 &&
            renameat(parent, path_name(path), dir, "trash") == 0 && remove_all(dir, "trash")) ||
           fail_errno(error, "remove %s from the draft", path);
}

static bool rebase(struct view *view, const string_list *paths, struct error *error)
{
    records_add(&view->bases, view->arena, paths, RECORD_UNLISTED);
    each (path, paths) {
        struct record *base = records_find(&view->bases, *path);
        struct stat host;
        if (!side_look(&view->host, *path, &host))
            return fail_errno(error, "look at %s", *path);
        unsigned shape = base->flags & (RECORD_COVERS | RECORD_UNLISTED);
        *base = view_base(view, *path, &host, true);
        if (view->draft->is_mounted)
            view_keep_original(view, base, &host);
        if (view->draft->is_mounted && view->draft->method == DRAFT_OVERLAY && host.st_mode)
            base->flags |= RECORD_APPLIED;
        base->flags |= shape;
    }
    return true;
}

static void drop_unused_originals(struct view *view)
{
    struct table used = {0};
    string_list names = {0};
    each (base, &view->bases)
        table_add(view->arena, &used, original_name(view->arena, base));
    list_directory(view->arena, view->draft->dir, "originals", &names);
    each (name, &names) {
        const char *path = path_join(view->arena, "originals", *name);
        if (!table_get(&used, path))
            unlinkat(view->draft->dir, path, 0);
    }
}

/* A sandbox keeps all of its files, so each that is applied only gets the host's as its base. */
static bool settle_in_use(struct view *view, struct changes *changes, struct error *error)
{
    struct table equal = {0};
    each (path, &changes->equal)
        table_add(view->arena, &equal, *path);
    each (base, &view->bases) {
        struct pair pair;
        if (table_get(&equal, path_parent(view->arena, base->path)) &&
            view_look(view, base->path, &pair, error) && !pair.host.st_mode &&
            !pair.draft.st_mode && table_add(view->arena, &equal, base->path))
            *list_push(view->arena, &changes->equal) = base->path;
    }
    view->unsaved = true;
    if (!rebase(view, &changes->equal, error))
        return false;
    drop_unused_originals(view);
    return view_save(view, error);
}

bool view_settle(struct view *view, struct error *error)
{
    struct changes changes;
    if ((!view->draft->is_mounted && !view_scan(view, error)) ||
        !changes_find(&changes, view, error))
        return false;
    if (view->draft->is_mounted)
        return settle_in_use(view, &changes, error);

    record_list unchanged = {0}, kept = {0};
    string_list equal = {0};
    records_add(&unchanged, view->arena, &changes.unchanged, 0);
    each (path, &changes.equal)
        if (!records_enclose(&unchanged, *path))
            *list_push(view->arena, &equal) = *path;
    if (!rebase(view, &equal, error))
        return false;

    /* A copy needs no more than to forget them: the next run's refresh does the rest. */
    each (path, &changes.unchanged)
        if (view->draft->method == DRAFT_OVERLAY && !remove_from_overlay(view, *path, error))
            return false;
    each (base, &view->bases)
        if (!records_enclose(&unchanged, base->path))
            *list_push(view->arena, &kept) = *base;
    view->bases = kept;
    drop_unused_originals(view);
    view->unsaved = true;
    return view_save(view, error);
}
