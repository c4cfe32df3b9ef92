#include "workspace/review.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "plan/workspace.h"
#include "workspace/git/repository.h"
#include "workspace/memory.h"

/* No branch has a "~" in its name, so git cannot come to use the link as that branch's log. */
static const char suffix[] = ".set-aside", link_suffix[] = ".set-aside~";
static const char link_reason[] = "a link in git's data";

struct check {
    const struct plan *plan;
    struct result *result;
    struct arena *arena;
    bool has_draft;
    struct table writable; /* the host folders that were mounted writable, as a set */
};

/* What a command writes under a draft reaches the real workspace only by way of a --rw. */
static bool is_drafted(const struct check *check, const char *path)
{
    if (!check->has_draft || !path_within(path, check->plan->workspace))
        return false;
    const char *through = table_get_above(&check->writable, path);
    return !through || path_within(check->plan->workspace, through);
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

static void rename_entry(struct check *check, int dir, const char *path, const char *reason)
{
    const char *name = path_name(path);
    const char *first =
        arena_printf(check->arena, "%.200s%s", name, reason == link_reason ? link_suffix : suffix);
    const char *new_name = first;
    int done;
    if (faccessat(dir, ".", W_OK | X_OK, 0) < 0)
        open_up(check->arena, dir);
    for (unsigned number = 2; (done = rename_to_new(dir, name, new_name)) < 0 && errno == EEXIST;
         number++)
        new_name = arena_printf(check->arena, "%s-%u", first, number);
    if (done == 0)
        result_note(check->result,
                    "Set aside %s as %s: it appeared during the run, and git would act on it (%s).",
                    path, new_name, reason);
    else if (errno != ENOENT)
        result_note(
            check->result,
            "Do not run git here until you have removed %s: it appeared during the run, git "
            "would act on it (%s), and it cannot be set aside: %s.",
            path, reason, strerror(errno));
}

/* There was no link on the way to `path` before the run. If there is now, that is renamed. */
static void set_aside(struct check *check, const char *path, const char *reason)
{
    struct stat status;
    if (is_drafted(check, path) ||
        (lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR)))
        return;

    scoped_fd dir = open("/", O_PATH | O_CLOEXEC);
    const char *reached = "/";
    string_list names = text_split(check->arena, path, "/");
    each (name, &names) {
        reached = path_join(check->arena, reached, *name);
        scoped_fd next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno == EACCES && open_up(check->arena, dir))
            next = open_beneath(dir, *name, O_PATH | O_NOFOLLOW, 0);
        if (next < 0 && errno != ENOENT && errno != ENOTDIR)
            result_note(check->result, "Cannot check %s (%s): %s.", path, reason, strerror(errno));
        if (next < 0 || fstat(next, &status) < 0)
            return;
        if (S_ISLNK(status.st_mode) || same(reached, path)) {
            rename_entry(check, dir, reached, reason);
            return;
        }
        fd_close(&dir);
        dir = fd_take(&next);
    }
}

static void check_watch(struct check *check, const struct watch *watch)
{
    struct stamp now;
    switch (watch->kind) {
    case WATCH_ABSENT:
        set_aside(check, watch->path, watch->reason);
        break;
    case WATCH_BARE:
        if (is_git_folder(check->arena, watch->path))
            set_aside(check, path_join(check->arena, watch->path, "HEAD"), watch->reason);
        break;
    case WATCH_NOTED:
        now = is_drafted(check, watch->path) ? watch->before : stamp_at(AT_FDCWD, watch->path);
        if (now.inode && !stamp_same(now, watch->before))
            result_note(check->result, "%s %s. Read it before you go on: %s.", watch->path,
                        watch->before.inode ? "changed during the run" : "is new", watch->reason);
        break;
    }
}

static bool is_not_file(const struct index_entry *entry, const void *context)
{
    (void)context;
    return entry->kind != ENTRY_FILE;
}

static void check_index(struct check *check, const struct index_watch *watch)
{
    const char *file = path_join(check->arena, watch->dir, "index");
    bool unchanged = stamp_same(stamp_at(AT_FDCWD, file), watch->before);
    if (is_drafted(check, watch->dir) || (unchanged && watch->stamp_suffices))
        return;

    struct index index = {watch->hash_size, is_not_file};
    string_list nested = {0};
    struct error error;
    if (!index_read(&index, check->arena, watch->dir) ||
        !repository_nested(check->arena, watch->top, &index.entries, &nested, &error)) {
        if (watch->writable && (!unchanged || watch->was_sound))
            set_aside(check, file, "an index that cannot be checked; `git reset` makes a new one");
        return;
    }
    each (top, &nested)
        if (!table_get(&watch->nested, *top) && table_get_above(&check->writable, *top))
            set_aside(check, path_join(check->arena, *top, ".git"),
                      "a nested repository in the index");
}

static bool is_new_link(const struct link_watch *watch, const struct link *link)
{
    const char *before = table_get(&watch->before, link->path);
    return !(before && same(before, link->target)) && !strstr(path_name(link->path), link_suffix);
}

/* Git writes through a link at COMMIT_EDITMSG or in logs/, into a file of the command's choice. */
static void check_links(struct check *check, const struct link_watch *watch)
{
    /* Each round opens the closed folders that it meets, and the next one looks into them. */
    enum { MAX_ROUNDS = 16 };
    bool look_again = !is_drafted(check, watch->dir);
    for (int round = 1; look_again; round++) {
        look_again = false;
        link_list links = links_in_data(check->arena, watch->dir);
        each (link, &links) {
            scoped_fd dir = link->target ? -1 : open_direct(AT_FDCWD, link->path, O_PATH, 0);
            if (dir >= 0 && round < MAX_ROUNDS && open_up(check->arena, dir))
                look_again = true;
            else if (!link->target)
                result_note(check->result,
                            "Cannot check %s for links that git would write through.", link->path);
            else if (is_new_link(watch, link))
                set_aside(check, link->path, link_reason);
        }
    }
}

struct review review_begin(const struct plan *plan)
{
    /* If this fails, the next run searches as this one did. */
    const struct memory_update *update = plan->git ? &plan->git->memory : NULL;
    if (update && update->bytes)
        memory_store(update->file, update->bytes, update->size);
    return (struct review){plan};
}

void review_job(struct review *review, struct result *result)
{
    const struct plan *plan = review->plan;
    if (!plan || !plan->git)
        return;
    scoped_arena scratch = {0};
    struct check check = {plan, result, &scratch,
                          plan->workspace && (plan->spec->draft || plan->spec->discard)};
    if (check.has_draft || plan->git->index_watches.count)
        each (mount, &plan->mounts)
            if (mount->kind == MOUNT_BIND && mount->flags & MOUNT_WRITABLE && mount->source)
                table_add(&scratch, &check.writable, mount->source);

    each (watch, &plan->git->watches)
        check_watch(&check, watch);
    each (watch, &plan->git->link_watches)
        check_links(&check, watch);
    each (watch, &plan->git->index_watches)
        check_index(&check, watch);
}
