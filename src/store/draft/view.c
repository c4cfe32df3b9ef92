#include "store/draft/view.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"

/* A killed apply leaves bases for the files that it never reached. */
static void drop_awaited(struct view *view)
{
    size_t kept = 0;
    each (base, &view->bases) {
        struct stat ours;
        bool awaited = base->flags & RECORD_AWAITED;
        view->unsaved |= awaited;
        base->flags &= ~RECORD_AWAITED;
        if (!awaited || !side_look(&view->files, base->path, &ours) || ours.st_mode)
            view->bases.items[kept++] = *base;
    }
    view->bases.count = kept;
}

bool view_open(struct view *view, struct draft *draft, struct arena *arena, struct error *error)
{
    *view = (struct view){draft, arena, .host = {-1, -1}, .files = {-1, -1}};
    if (!side_open(&view->host, AT_FDCWD, draft->workspace))
        return fail_errno(error, "open %s", draft->workspace);
    if (!side_open(&view->files, draft->dir, "files"))
        return fail_errno(error, "open %s/files", draft->path);
    if (!records_load(&view->bases, arena, draft->dir, "bases", error) ||
        !records_load(&view->hidden, arena, draft->dir, "hidden", error))
        return fail_hint(error, "its files are in %s/files", draft->path);
    drop_awaited(view);
    return true;
}

void view_close(struct view *view)
{
    if (!view->draft)
        return;
    side_close(&view->host);
    side_close(&view->files);
}

bool view_save(struct view *view, struct error *error)
{
    if (view->unsaved && !records_save(&view->bases, view->draft->dir, "bases", error))
        return false;
    view->unsaved = false;
    return true;
}

/* None is needed where the draft has an entry, or has no directory above the path. */
static bool add_whiteout(struct side *files, const char *path)
{
    int parent = side_parent(files, path);
    if (parent < 0)
        return errno != EACCES;
    if (mknodat(parent, path_name(path), S_IFCHR, 0) < 0)
        return errno == EEXIST;
    scoped_fd dir = openat(parent, ".", O_RDONLY | O_CLOEXEC);
    return parent == files->root || fsetxattr(dir, ORIGIN_MARK, "", 0, XATTR_CREATE) == 0 ||
           errno == EEXIST;
}

bool view_add_whiteouts(struct view *view, struct error *error)
{
    each (base, &view->bases) {
        if (!(base->flags & RECORD_APPLIED))
            continue;
        if (!add_whiteout(&view->files, base->path))
            return fail_errno(error, "mark %s as deleted in the draft", base->path);
        base->flags &= ~RECORD_APPLIED;
        view->unsaved = true;
    }
    return true;
}

bool is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

bool view_look(struct view *view, const char *path, struct pair *pair, struct error *error)
{
    if (!side_look(&view->files, path, &pair->draft))
        return fail_errno(error, "look at the draft's %s", path);
    if (!side_look(&view->host, path, &pair->host))
        return fail_errno(error, "look at %s", path);
    bool carried = is_carried(pair->draft.st_mode);
    pair->skipped = pair->draft.st_mode && !carried && !is_whiteout(&pair->draft);
    if (!carried)
        pair->draft = (struct stat){0};
    return true;
}

bool view_list(const struct view *view, const struct side *side, const char *dir,
               string_list *names, struct error *error)
{
    return side_list(side, view->arena, dir, names) ||
           fail_errno(error, "list %s%s", side == &view->files ? "the draft's " : "",
                      *dir ? dir : ".");
}

bool view_digest(struct side *side, struct record *base)
{
    bool is_index = git_index_digest(side, base->path, &base->content);
    if (!is_index && !content_digest(side, base->path, base->mode, &base->content))
        return false;
    base->flags |= is_index ? RECORD_INDEX : RECORD_DIGEST;
    return true;
}

struct record view_base(struct view *view, const char *path, const struct stat *host, bool digest)
{
    struct record base = {.path = path, .mode = carried_mode(host)};
    if (!base.mode || S_ISDIR(base.mode))
        return base;

    base.stamp = file_stamp(host);
    /* The ctime of a file with several names moves whenever one of them comes or goes. */
    struct stat after;
    if ((digest || host->st_nlink > 1) && (uint64_t)host->st_size <= LARGEST_DIGESTED &&
        view_digest(&view->host, &base) &&
        (!side_look(&view->host, path, &after) || file_stamp(&after) != base.stamp))
        base.flags = 0;
    return base;
}

bool view_can_spend(struct view *view, const struct stat *host)
{
    /* Opening a file costs about as much as reading 16K of it. */
    uint64_t cost = 16 * KIB + (uint64_t)host->st_size;
    bool can = view->spent + cost <= LARGEST_DIGESTED;
    view->spent += can ? cost : 0;
    return can;
}

const char *original_name(struct arena *arena, const struct record *base)
{
    return arena_printf(arena, "originals/%" PRIx64, base->content);
}

/* A copy that is missing or cut short does no harm: a merge checks its digest. */
void view_keep_original(struct view *view, const struct record *base, const struct stat *host)
{
    int dir = view->draft->dir;
    if (S_ISREG(base->mode) && base->flags & RECORD_DIGEST &&
        (uint64_t)host->st_size <= LARGEST_MERGED && view_can_spend(view, host) &&
        make_directories(dir, "originals", 0700))
        content_make(&view->host, base->path, dir, original_name(view->arena, base),
                     &(struct attributes){S_IFREG | 0600, -1, -1});
}

bool owner_assume(struct error *error)
{
    scoped_arena arena = {0};
    const char *users = arena_printf(&arena, "%u %u 1", geteuid(), geteuid());
    const char *groups = arena_printf(&arena, "%u %u 1", getegid(), getegid());
    if (unshare(CLONE_NEWUSER) < 0 || !write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") ||
        !write_setting(AT_FDCWD, "/proc/self/uid_map", users) ||
        !write_setting(AT_FDCWD, "/proc/self/gid_map", groups))
        return fail_errno(error, "make a user namespace to reach the draft's closed files");
    return true;
}

string_list hidden_paths(const struct plan *plan, struct arena *arena)
{
    string_list paths = {0};
    each (hidden, &plan->hidden) {
        const char *path = path_below(*hidden, plan->workspace);
        if (path && *path)
            *list_push(arena, &paths) = path;
    }
    return paths;
}
