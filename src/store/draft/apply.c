/* Writing a draft's changes back to the workspace. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/draft/changes.h"

/* Beyond this, one sync of the whole file system is quicker than one for each file. */
enum { MOST_SYNCED_SINGLY = 32 };

struct writer {
    struct view *view;
    struct error *error;
    bool sync_singly, is_root;
};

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
    return fail(writer->error, "%s changed while the draft was being applied", change->path);
}

static bool remove_old(struct writer *writer, const struct change *change)
{
    if (!is_unchanged(writer, change, false))
        return false;
    int parent = side_parent(&writer->view->host, change->path);
    int flags = S_ISDIR(change->before.mode) ? AT_REMOVEDIR : 0;
    return unlinkat(parent, path_name(change->path), flags) == 0 ||
           fail_errno(writer->error, "remove %s", change->path);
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
    struct attributes attributes = attributes_of(writer, change);
    struct side *files = &writer->view->files;
    /* One that is there already was left by a killed apply. */
    return content_make(files, change->path, parent, APPLY_SCRATCH, &attributes) ||
           (errno == EEXIST && remove_all(parent, APPLY_SCRATCH) &&
            content_make(files, change->path, parent, APPLY_SCRATCH, &attributes));
}

static bool write_new(struct writer *writer, const struct change *change)
{
    int parent = side_parent(&writer->view->host, change->path);
    if (parent < 0)
        return fail_errno(writer->error, "write %s", change->path);

    bool done = make_scratch(writer, change, parent)
                    ? is_unchanged(writer, change, change_displaces(change))
                    : fail_errno(writer->error, "write %s", change->path);
    if (done && renameat(parent, APPLY_SCRATCH, parent, path_name(change->path)) < 0)
        done = fail_errno(writer->error, "write %s", change->path);
    if (!done)
        remove_all(parent, APPLY_SCRATCH);
    return done;
}

static bool set_directory_mode(struct writer *writer, const struct change *change)
{
    scoped_fd dir = open_beneath(writer->view->host.root, change->path, O_RDONLY | O_DIRECTORY, 0);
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
        if (change->selected && change_displaces(change) && base) {
            base->flags |= RECORD_VACATED;
            view->unsaved = true;
        }
    }
    if (!view_save(view, writer->error))
        return false;

    each (change, &changes->list) {
        if (!change->selected || !change_displaces(change))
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
        if (change->selected && change->after.mode && !stays_directory &&
            comes_late(change) == late && !write_new(writer, change))
            return false;
    }
    return true;
}

static bool sync_workspace(struct writer *writer)
{
    scoped_fd top = open_beneath(writer->view->host.root, ".", O_RDONLY, 0);
    return writer->sync_singly || (top >= 0 && syncfs(top) == 0) ||
           fail_errno(writer->error, "write the workspace to disk");
}

/* Last, so that a renamed file is never missing under both names. */
static bool finish_entries(struct writer *writer, const struct changes *changes)
{
    for (size_t i = changes->list.count; i--;) {
        const struct change *change = &changes->list.items[i];
        struct stat now;
        if (!change->selected)
            continue;
        if (S_ISDIR(change->after.mode) &&
            (S_ISDIR(change->before.mode) || (change->after.mode & S_IRWXU) != S_IRWXU) &&
            !set_directory_mode(writer, change))
            return false;
        if (change->after.mode ||
            (side_look(&writer->view->host, change->path, &now) && !now.st_mode))
            continue;
        if (!remove_old(writer, change))
            return false;
    }
    return true;
}

bool changes_apply(const struct changes *changes, struct view *view, struct error *error)
{
    size_t files = 0;
    each (change, &changes->list)
        files += change->selected && S_ISREG(change->after.mode);

    struct writer writer = {view, error, files <= MOST_SYNCED_SINGLY, geteuid() == 0};
    return make_room(&writer, changes) && write_entries(&writer, changes, false) &&
           write_entries(&writer, changes, true) && sync_workspace(&writer) &&
           finish_entries(&writer, changes);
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
        base->flags |= shape;
    }
    return true;
}

bool view_settle(struct view *view, struct error *error)
{
    struct changes changes;
    if (!view_scan(view, error) || !changes_find(&changes, view, error))
        return false;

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
    view->unsaved = true;
    return view_save(view, error);
}
