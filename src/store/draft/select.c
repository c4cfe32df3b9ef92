/* Which changes one apply takes. */
#include "store/draft/changes.h"

bool is_wanted(const string_list *paths, const char *path)
{
    each (named, paths)
        if (lies_in(path, *named))
            return true;
    return paths->count == 0;
}

struct change *change_leader(struct change *change)
{
    /* Halving the path keeps a long chain of moves from costing its square. */
    for (; change->tied_to; change = change->tied_to)
        change->tied_to = change->tied_to->tied_to ?: change->tied_to;
    return change;
}

void change_tie(struct change *one, struct change *other)
{
    if (change_leader(one) != change_leader(other))
        change_leader(other)->tied_to = change_leader(one);
}

static bool is_allowed(const struct change *change, const string_list *paths, bool ignored)
{
    if (change->too_deep)
        return false;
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

/* Goes backwards, so that a directory comes after its entries. */
static void mark_selected(struct changes *changes)
{
    for (size_t i = changes->list.count; i--;) {
        struct change *change = &changes->list.items[i], *leader = change_leader(change);
        bool was_dir = S_ISDIR(change->before.mode), is_dir = S_ISDIR(change->after.mode);
        change->selected = leader->wanted && !leader->barred;
        if (is_dir && !was_dir)
            change->selected = first_inner(change, true) || (change->selected && !change->implied);
        else if (was_dir && !change->after.mode)
            change->selected = (change->selected || change->implied) && !first_inner(change, false);
    }
}

/* A new directory may push out a file that has moved, and a moved file a whole directory. */
static bool want_what_is_needed(struct changes *changes)
{
    bool grown = false;
    each (change, &changes->list) {
        if (!change->selected || !change_displaces(change))
            continue;
        for (size_t i = 0; i <= (S_ISDIR(change->before.mode) ? change->inner : 0); i++) {
            struct change *leader = change_leader(change + i);
            if (!leader->wanted && (i == 0 || change[i].class == CHANGE_ORDINARY))
                leader->wanted = grown = true;
        }
    }
    return grown;
}

static bool check_change(const struct changes *changes, struct change *change, struct error *error)
{
    if (S_ISDIR(change->before.mode) && change_displaces(change))
        return check_replacement(change, error);
    if (change->moved_to && !change->moved_to->selected)
        return fail(error, "cannot replace %s without %s, where it was moved to; name that too",
                    change->path, change->moved_to->path);
    return change->after.mode || check_deletion(changes, change, error);
}

bool changes_select(struct changes *changes, const string_list *paths, bool ignored,
                    struct error *error)
{
    each (change, &changes->list) {
        bool allowed = is_allowed(change, paths, ignored);
        change_leader(change)->wanted |= allowed;
        change_leader(change)->barred |=
            !allowed && (change->class == CHANGE_HELD || change->too_deep);
    }
    do
        mark_selected(changes);
    while (want_what_is_needed(changes));

    each (change, &changes->list)
        if (change->selected && !check_change(changes, change, error))
            return false;
    return true;
}
