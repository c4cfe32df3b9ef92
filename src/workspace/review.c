/*
 * No mount can guard a path that does not exist, and set-up creates nothing in the workspace. So
 * after the run, whatever appeared where the host's git would run it is renamed.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "workspace/git/survey.h"
#include "workspace/review.h"
#include "workspace/secrets/secrets.h"

static const char suffix[] = ".set-aside";

/* No branch has a "~" in its name, so git cannot come to use the link as that branch's log. */
static const char link_suffix[] = ".set-aside~";

struct check {
    const struct plan *plan;
    struct result *result;
    struct arena *arena;
    const char *suffix;
};

/* The deepest host folder at or above `path` that was mounted writable, or NULL. */
static const char *writable_through(const struct plan *plan, const char *path)
{
    const char *found = NULL;
    each (mount, &plan->mounts)
        if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE && mount->source &&
            path_within(path, mount->source) && (!found || path_within(mount->source, found)))
            found = mount->source;
    return found;
}

/* What a command writes under a draft reaches the real workspace only by way of a --rw. */
static bool is_drafted(const struct plan *plan, const char *path)
{
    if ((!plan->spec->draft && !plan->spec->discard) || !plan->workspace ||
        !path_within(path, plan->workspace))
        return false;
    const char *through = writable_through(plan, path);
    return !through || path_within(plan->workspace, through);
}

/* The command may have closed a folder in order to keep what it planted there. */
static bool open_up(struct arena *arena, int dir)
{
    struct stat status;
    return fstat(dir, &status) == 0 &&
           chmod(arena_printf(arena, "/proc/self/fd/%d", dir), status.st_mode | S_IRWXU) == 0;
}

static int rename_to_new(int dir, const char *name, const char *new_name)
{
    int done = renameat2(dir, name, dir, new_name, RENAME_NOREPLACE);
    if (done == 0 || errno != EINVAL)
        return done;
    errno = EEXIST; /* NFS lacks the flag */
    return stamp_at(dir, new_name).inode ? -1 : renameat(dir, name, dir, new_name);
}

static void rename_entry(struct check *review, int dir, const char *path, const char *reason)
{
    const char *name = path_name(path);
    const char *first = arena_printf(review->arena, "%.200s%s", name, review->suffix);
    const char *new_name = first;
    int done;
    if (faccessat(dir, ".", W_OK | X_OK, 0) < 0)
        open_up(review->arena, dir);
    for (unsigned number = 2; (done = rename_to_new(dir, name, new_name)) < 0 && errno == EEXIST;
         number++)
        new_name = arena_printf(review->arena, "%s-%u", first, number);
    if (done == 0)
        result_note(review->result,
                    "Set aside %s as %s: it appeared during the run, and git would act on it (%s).",
                    path, new_name, reason);
    else if (errno != ENOENT)
        result_note(
            review->result,
            "Do not run git here until you have removed %s: it appeared during the run, git "
            "would act on it (%s), and it cannot be set aside: %s.",
            path, reason, strerror(errno));
}

/* No link led to `path` before the run. If one does now, it is the link that goes. */
static void set_aside(struct check *review, const char *path, const char *reason)
{
    struct stat status;
    if (is_drafted(review->plan, path) ||
        (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR)))
        return;

    scoped_fd dir = open("/", O_PATH | O_CLOEXEC);
    const char *reached = "/";
    string_list names = text_split(review->arena, path, "/");
    each (name, &names) {
        reached = path_join(review->arena, reached, *name);
        scoped_fd next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno == EACCES && open_up(review->arena, dir))
            next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno != ENOENT && errno != ENOTDIR)
            result_note(review->result, "Cannot check %s (%s): %s.", path, reason, strerror(errno));
        if (next < 0 || fstat(next, &status) < 0)
            return;
        if (S_ISLNK(status.st_mode) || same(reached, path)) {
            rename_entry(review, dir, reached, reason);
            return;
        }
        fd_close(&dir);
        dir = fd_take(&next);
    }
}

static void check_watch(struct check *review, const struct watch *watch)
{
    struct stamp now;
    switch (watch->kind) {
    case WATCH_ABSENT:
        set_aside(review, watch->path, watch->reason);
        break;
    case WATCH_BARE:
        if (is_git_folder(review->arena, watch->path))
            set_aside(review, path_join(review->arena, watch->path, "HEAD"), watch->reason);
        break;
    case WATCH_NOTED:
        now =
            is_drafted(review->plan, watch->path) ? watch->before : stamp_at(AT_FDCWD, watch->path);
        if (now.inode && !stamp_same(now, watch->before))
            result_note(review->result, "%s %s. Read it before you go on: %s.", watch->path,
                        watch->before.inode ? "changed during the run" : "is new", watch->reason);
        break;
    }
}

static bool is_not_file(const struct index_entry *entry, const void *context)
{
    (void)context;
    return entry->kind != ENTRY_FILE;
}

static void check_nested(struct check *review, const struct repository *repository)
{
    static const char reason[] = "a nested repository in the index";
    const char *file = path_join(review->arena, repository->dir, "index");
    bool unchanged = stamp_same(stamp_at(AT_FDCWD, file), repository->index.stamp);
    if (unchanged && repository->index_is_settled && !repository->sparse)
        return;

    struct index index = {repository->index.hash_size, is_not_file};
    string_list nested = {0};
    struct error error;
    if (!index_read(&index, review->arena, repository->dir) ||
        !repository_nested(review->arena, repository->top, &index.entries, &nested, &error)) {
        if (repository->writable && (!unchanged || repository->index_is_sound))
            set_aside(review, file, "an index that cannot be checked; `git reset` makes a new one");
        return;
    }
    each (top, &nested)
        if (!list_has(&repository->nested, *top) && writable_through(review->plan, *top))
            set_aside(review, path_join(review->arena, *top, ".git"), reason);
}

static bool had_link(const struct repository *repository, const struct link *link)
{
    each (old, &repository->links)
        if (same(old->path, link->path) && old->target && same(old->target, link->target))
            return true;
    return strstr(path_name(link->path), link_suffix) != NULL;
}

/* Git writes through a link at COMMIT_EDITMSG or in logs/, into a file of the command's choice. */
static void check_links(struct check *review, const struct repository *repository)
{
    enum { MAX_ROUNDS = 16 };
    bool opened = true;
    for (int round = 1; opened; round++) {
        opened = false;
        link_list links = repository_links(review->arena, repository);
        each (link, &links) {
            scoped_fd dir = link->target ? -1 : open_direct(AT_FDCWD, link->path, O_PATH, 0);
            if (dir >= 0 && round < MAX_ROUNDS && open_up(review->arena, dir))
                opened = true;
            else if (!link->target)
                result_note(review->result,
                            "Cannot check %s for links that git would write through.", link->path);
            else if (!had_link(repository, link))
                set_aside(review, link->path, "a link in git's data");
        }
    }
}

void plan_review(const struct plan *plan, struct result *result)
{
    if (!plan->git)
        return;
    scoped_arena scratch = {0};
    struct check review = {plan, result, &scratch, suffix};

    each (watch, &plan->git->watches)
        check_watch(&review, watch);
    each (item, &plan->git->repositories) {
        const struct repository *repository = *item;
        if (is_drafted(plan, repository->dir))
            continue;
        if (repository->writable)
            check_links(&(struct check){plan, result, &scratch, link_suffix}, repository);
        if (repository->writable || repository->sparse)
            check_nested(&review, repository);
    }
    if (!remember_secrets(plan) && plan->spec->git == GIT_RW)
        result_note(result,
                    "Cannot keep the list of hidden files in %s: %s. One that the command put in "
                    "git's index will be visible to the next run.",
                    plan->caller.state_dir, strerror(errno));
}

struct review review_begin(const struct plan *plan)
{
    return (struct review){plan, remember_secrets(plan)};
}

void review_job(struct review *review, struct result *result)
{
    if (review->plan)
        plan_review(review->plan, result);
}
