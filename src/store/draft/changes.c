#include "store/draft/changes.h"

#include <errno.h>

#include "base/path.h"
#include "base/text.h"

struct comparison {
    struct view *view;
    struct changes *changes;
    struct error *error;
    size_t spared;       /* hidden files that the draft would have deleted */
    size_t unseen;       /* and those that it never saw */
    const char *objects; /* the folder of git's objects that is being compared, or NULL */
};

static bool compare_path(struct comparison *comparison, const char *path, bool covered);

static struct entry entry_of(const struct stat *status)
{
    return (struct entry){
        carried_mode(status), is_blob(status->st_mode) ? (uint64_t)status->st_size : 0,
        status->st_ino,       status->st_uid,
        status->st_gid,       status->st_mtim};
}

static bool is_closed(const struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRWXU : S_IRUSR;
    return status->st_mode && (status->st_mode & needed) != needed;
}

/* Whether one side still holds what the host had when the draft first changed the path. */
static bool is_as_base(struct side *side, const struct record *base, const struct stat *status)
{
    uint64_t digest;
    if (base->flags & RECORD_STALE || carried_mode(status) != base->mode)
        return false;
    if (!base->mode || S_ISDIR(base->mode) || file_stamp(status) == base->stamp)
        return true;
    if (base->flags & RECORD_INDEX)
        return git_index_digest(side, base->path, &digest) && digest == base->content;
    return base->flags & RECORD_DIGEST && content_digest(side, base->path, base->mode, &digest) &&
           digest == base->content;
}

static bool is_conflict(struct view *view, const struct record *base, const struct pair *pair)
{
    if (base->flags & RECORD_VACATED && !pair->host.st_mode)
        return false;
    /* Two new directories merge. An interrupted apply leaves just that. */
    if (S_ISDIR(pair->host.st_mode) && S_ISDIR(pair->draft.st_mode) && !S_ISDIR(base->mode))
        return false;
    /* Or a new directory that is still open to its owner. */
    if (undo_number(view->draft->name) && S_ISDIR(base->mode) &&
        carried_mode(&pair->host) == (base->mode | S_IRWXU))
        return false;
    return !is_as_base(&view->host, base, &pair->host);
}

static bool find_equal(struct comparison *comparison, const struct change *change, bool *equal)
{
    struct view *view = comparison->view;
    *equal = change->before.mode == change->after.mode && change->before.size == change->after.size;
    /* A running command may remove a file at any moment. */
    return !*equal ||
           content_equal(&view->host, &view->files, change->path, change->after.mode, equal) ||
           errno == ENOENT || fail_errno(comparison->error, "compare %s", change->path);
}

static bool compare_entries(struct comparison *comparison, const char *dir, const struct pair *pair,
                            bool listed, bool covered)
{
    struct view *view = comparison->view;
    string_list names = {0};
    records_list(&view->bases, view->arena, dir, &names);
    if (S_ISDIR(pair->draft.st_mode) && (covered || !listed) &&
        !view_list(view, &view->files, dir, &names, comparison->error))
        return false;
    if (S_ISDIR(pair->host.st_mode) && covered &&
        !view_list(view, &view->host, dir, &names, comparison->error))
        return false;

    sort_names(&names);
    each (name, &names)
        if (!compare_path(comparison, path_join(view->arena, dir, *name), covered))
            return false;
    return true;
}

/*
 * Commits that the draft never saw may need any object of the host's, and its name stands for its
 * content. So whatever a command did to one, it stays. The indexes of objects can be replaced.
 */
static bool is_kept_object(const struct comparison *comparison, const struct change *change)
{
    const char *rest = comparison->objects ? path_below(change->path, comparison->objects) : NULL;
    if (!rest || !change->before.mode)
        return false;
    return (change->before.mode & S_IFMT) != (change->after.mode & S_IFMT) ||
           !(S_ISDIR(change->before.mode) || lies_in(rest, "info") ||
             starts_with(rest, "pack/multi-pack-index"));
}

/* A directory that the draft covers hides whatever the host adds to it. That is no deletion. */
static bool is_unseen(const struct change *change, const struct record *base, bool covered)
{
    bool may_be_new = covered && (base->flags & (RECORD_STALE | RECORD_SEEN)) == RECORD_STALE;
    return change->before.mode && !change->after.mode && !change->secret &&
           (!base->mode || may_be_new);
}

/* Decides about the path itself, once the changes in it are known. */
static bool decide(struct comparison *comparison, struct change *change, const struct record *base,
                   const struct pair *pair, bool *is_change)
{
    struct view *view = comparison->view;
    bool equal;
    if (!find_equal(comparison, change, &equal))
        return false;
    if (equal)
        *list_push(view->arena, &comparison->changes->equal) = change->path;

    if (equal && base->flags & RECORD_STALE && pair->host.st_nlink == 1)
        *list_push(view->arena, &comparison->changes->aliased) = change->before.inode;

    *is_change = !equal && !(change->secret && !change->after.mode);
    change->conflict = *is_change && is_conflict(view, base, pair);

    /* If the draft only touched a file, the host's newer version simply stays. */
    bool needed_as_parent = change->inner && !S_ISDIR(change->before.mode);
    if (change->conflict && change->after.mode && !needed_as_parent &&
        is_as_base(&view->files, base, &pair->draft))
        *is_change = false;
    change->implied = change->inner && !(change->before.mode && change->after.mode);
    return true;
}

static bool compare_path(struct comparison *comparison, const char *path, bool covered)
{
    struct view *view = comparison->view;
    struct changes *changes = comparison->changes;
    const struct record *base = records_find(&view->bases, path);
    base = base ? base : &(struct record){.path = path, .flags = RECORD_UNLISTED};
    struct pair pair;
    if (!view_look(view, path, &pair, comparison->error))
        return false;
    if (pair.skipped)
        *list_push(view->arena, &changes->skipped) = path;
    if (is_closed(&pair.host) || is_closed(&pair.draft))
        changes->closed = true;

    struct change change = {path, entry_of(&pair.host), entry_of(&pair.draft)};
    if (is_kept_object(comparison, &change))
        return true;
    size_t at = changes->list.count, unchanged = changes->unchanged.count,
           spared = comparison->spared, unseen = comparison->unseen;
    bool merges = S_ISDIR(change.before.mode) && S_ISDIR(change.after.mode);
    bool hidden = change.before.mode && !merges && records_enclose(&view->hidden, path);
    /* What an apply added under a secret's name is the draft's own, and an undo takes it back. */
    if (hidden && !change.after.mode && undo_number(view->draft->name))
        hidden = !is_as_base(&view->host, base, &pair.host);
    comparison->spared += hidden;
    if (merges && is_object_folder(view, &change))
        comparison->objects = path;

    list_push(view->arena, &changes->list);
    if ((S_ISDIR(change.after.mode) || (S_ISDIR(change.before.mode) && !hidden)) &&
        !compare_entries(comparison, path, &pair, !(base->flags & RECORD_UNLISTED),
                         covered || !S_ISDIR(change.after.mode) || base->flags & RECORD_COVERS))
        return false;
    change.inner = changes->list.count - at - 1;
    change.secret = !merges && comparison->spared != spared;
    comparison->unseen += is_unseen(&change, base, covered);
    change.unseen = !merges && comparison->unseen != unseen;

    bool is_change;
    if (!decide(comparison, &change, base, &pair, &is_change))
        return false;
    change.too_deep =
        (S_ISDIR(change.before.mode) || S_ISDIR(change.after.mode)) && is_too_deep(path);
    is_change |= change.too_deep;
    struct change *slot = &changes->list.items[at];
    *slot = change;
    if (!is_change) {
        memmove(slot, slot + 1, change.inner * sizeof *slot);
        changes->list.count--;
    }
    if (!is_change && !change.inner && !covered) {
        changes->unchanged.count = unchanged;
        *list_push(view->arena, &changes->unchanged) = path;
    }
    return true;
}

bool changes_find(struct changes *changes, struct view *view, struct error *error)
{
    *changes = (struct changes){0};
    struct comparison comparison = {view, changes, error};
    struct pair top;
    if (!view_look(view, "", &top, error))
        return false;
    mode_t ours = carried_mode(&top.draft), theirs = carried_mode(&top.host);
    mode_t began = view->draft->top_mode ?: (theirs & ACCESSPERMS) | S_IRWXU;
    changes->top_mode = ours != (S_IFDIR | began) && ours != theirs ? ours : 0;
    changes->closed = is_closed(&top.draft);
    return compare_entries(&comparison, "", &top, true, false);
}
