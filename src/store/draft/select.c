/* Which changes one apply takes. */
#include "store/draft/changes.h"

bool is_wanted(const string_list *paths, const char *path)
{
    each (named, paths)
        if (lies_in(path, *named))
            return true;
    return paths->count == 0;
}

static bool is_allowed(const struct change *change, const string_list *paths, bool ignored)
{
    if (change->class != CHANGE_HELD)
        return (ignored || change->class != CHANGE_IGNORED) && is_wanted(paths, change->path);
    each (named, paths)
        if (lies_in(change->path, *named) && lies_in(*named, change->held_at))
            return true;
    return false;
}

static const struct change *first_inner(const struct change *change, bool selected)
{
    for (size_t i = 1; i <= change->inner; i++)
        if (change[i].selected == selected)
            return change + i;
    return NULL;
}

static bool check_replacement(const struct change *change, struct error *error)
{
    const struct change *left = first_inner(change, false);
    if (change->secret)
        return fail(error,
                    "cannot replace the directory %s, because hidden files are never deleted; "
                    "move them away, or name the other paths to apply",
                    change->path);
    return !left ||
           fail(error, "cannot replace the directory %s while %s stays in it; %s", change->path,
                left->path, left->class == CHANGE_IGNORED ? "add --ignored" : "name that too");
}

/* Where letter case does not count, the new name of a renamed file finds the old one. */
static bool check_deletion(const struct changes *changes, const struct change *change,
                           struct error *error)
{
    each (inode, &changes->aliased)
        if (*inode == change->before.inode)
            return fail(error,
                        "cannot delete %s, because this file system takes another of the draft's "
                        "files for the same one; rename it by hand, or name the other paths",
                        change->path);
    return true;
}

bool changes_select(struct changes *changes, const string_list *paths, bool ignored,
                    struct error *error)
{
    /* Backwards, so that a directory comes after its entries. */
    for (size_t i = changes->list.count; i--;) {
        struct change *change = &changes->list.items[i];
        bool was_dir = S_ISDIR(change->before.mode), is_dir = S_ISDIR(change->after.mode);
        change->selected = is_allowed(change, paths, ignored);

        if (is_dir && !was_dir)
            change->selected = first_inner(change, true) || (change->selected && !change->implied);
        else if (was_dir && !change->after.mode)
            change->selected = change->selected && !first_inner(change, false);
        else if (was_dir && !is_dir && change->selected && !check_replacement(change, error))
            return false;
        if (change->selected && !change->after.mode && !check_deletion(changes, change, error))
            return false;
    }
    return true;
}
