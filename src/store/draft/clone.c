/* One draft as a copy of another: a checkpoint, a fork, or a rollback. */
#include <errno.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "store/draft/view.h"

static bool clone_entries(struct view *from, struct view *to, const char *dir, struct error *error);

static bool clone_mark(struct view *from, struct view *to, const char *path, const char *mark)
{
    char value[256];
    scoped_fd source = side_open_path(&from->files, path, O_RDONLY | O_DIRECTORY);
    ssize_t size = source < 0 ? -1 : fgetxattr(source, mark, value, sizeof value);
    if (size < 0)
        return errno == ENODATA || errno == EOPNOTSUPP;
    scoped_fd target = side_open_path(&to->files, path, O_RDONLY | O_DIRECTORY);
    return target >= 0 && fsetxattr(target, mark, value, (size_t)size, 0) == 0;
}

/* A socket is not carried, but in an overlay it still hides what the host has there. */
static bool clone_entry(struct view *from, struct view *to, const char *path, struct error *error)
{
    bool is_overlay = from->draft->method == DRAFT_OVERLAY;
    struct stat status;
    if (!side_look(&from->files, path, &status))
        return fail_errno(error, "look at the draft's %s", path);
    if (S_ISDIR(status.st_mode) && is_too_deep(path))
        return fail(error, "draft %s has a directory that is too deep to copy", from->draft->name);

    struct attributes attributes = attributes_like(&status);
    int parent = side_parent(&to->files, path);
    bool made = is_carried(status.st_mode)
                    ? content_make(&from->files, path, parent, path_name(path), &attributes)
                    : !is_overlay || mknodat(parent, path_name(path), S_IFCHR, 0) == 0;
    if (!made ||
        (is_overlay && S_ISDIR(status.st_mode) &&
         (!clone_mark(from, to, path, OPAQUE_MARK) || !clone_mark(from, to, path, ORIGIN_MARK))))
        return fail_errno(error, "copy %s of draft %s", path, from->draft->name);
    return !S_ISDIR(status.st_mode) || clone_entries(from, to, path, error);
}

/* Of a copy only the changes are taken. The next run brings the rest from the host. */
static bool clone_entries(struct view *from, struct view *to, const char *dir, struct error *error)
{
    string_list names = {0};
    if (from->draft->method == DRAFT_COPY)
        records_list(&from->bases, from->arena, dir, &names);
    else if (!view_list(from, &from->files, dir, &names, error))
        return false;
    each (name, &names)
        if (!clone_entry(from, to, path_join(from->arena, dir, *name), error))
            return false;
    return true;
}

/* These never change, so the two drafts can share them. */
static bool link_originals(struct view *from, const struct draft *to)
{
    string_list names = {0};
    list_directory(from->arena, from->draft->dir, "originals", &names);
    each (name, &names) {
        const char *path = path_join(from->arena, "originals", *name);
        if (!make_directories(to->dir, "originals", 0700) ||
            linkat(from->draft->dir, path, to->dir, path, 0) < 0)
            return false;
    }
    return true;
}

/* The new draft is put together in this folder of the old one, which a failure leaves as it was. */
#define CLONE "clone"

static bool build_clone(struct view *from, const struct draft *to, const struct plan *plan,
                        struct error *error)
{
    scoped_draft clone = NO_DRAFT;
    scoped_view view = {0};
    clone.path = to->path;
    clone.workspace = to->workspace;
    if (!remove_all(to->dir, CLONE) || mkdirat(to->dir, CLONE, 0700) < 0 ||
        (clone.dir = open_beneath(to->dir, CLONE, O_PATH | O_DIRECTORY, 0)) < 0)
        return fail_errno(error, "write to %s", to->path);
    if (!draft_make_folders(&clone, plan, error) || !view_open(&view, &clone, from->arena, error) ||
        !clone_entries(from, &view, "", error))
        return false;
    if (!link_originals(from, &clone))
        return fail_errno(error, "write to %s", to->path);

    view.bases = from->bases;
    view.unsaved = true;
    return view_add_whiteouts(&view, error) && view_save(&view, error) &&
           records_save(&from->hidden, clone.dir, "hidden", error);
}

bool view_clone(struct view *from, struct draft *to, const struct plan *plan, struct error *error)
{
    struct stat top;
    bool replaced = build_clone(from, to, plan, error) && draft_exclude_readers(to, true, error) &&
                    draft_replace(to, CLONE, error);
    remove_all(to->dir, CLONE);
    if (!replaced)
        return false;
    if (!side_look(&from->files, "", &top) ||
        fchmodat(to->dir, "files", carried_mode(&top) & ALLPERMS, 0) < 0)
        return fail_errno(error, "write to %s", to->path);
    to->created = from->draft->created;
    to->top_mode = from->draft->top_mode;
    return draft_set_method(to, from->draft->method, error);
}
