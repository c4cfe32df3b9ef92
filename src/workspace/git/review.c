/* After a job: what has appeared where the host's git would act on it, and what git left behind. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "workspace/check.h"
#include "workspace/git/repository.h"

static void keep_from_git(struct check *check, const char *path, const char *reason)
{
    set_aside(check, path, arena_printf(check->arena, "git would act on it (%s)", reason));
}

static void check_watch(struct check *check, const struct watch *watch)
{
    struct stamp now;
    switch (watch->kind) {
    case WATCH_ABSENT:
        keep_from_git(check, watch->path, watch->reason);
        break;
    case WATCH_GUARDED:
        keep_from_host(check, watch->path, watch->reason);
        break;
    case WATCH_BARE:
        if (is_git_folder(check->arena, watch->path))
            keep_from_git(check, path_join(check->arena, watch->path, "HEAD"), watch->reason);
        break;
    case WATCH_NOTED:
    case WATCH_TOLD:
        now = is_drafted(check, watch->path) ? watch->before : stamp_at(AT_FDCWD, watch->path);
        if (!now.inode || stamp_same(now, watch->before))
            break;
        if (watch->kind == WATCH_TOLD)
            result_note(check->result, "%s", watch->reason);
        else
            result_note(check->result, "%s %s. Read it before you go on: %s.", watch->path,
                        watch->before.inode ? "changed during the run" : "is new", watch->reason);
        break;
    }
}

static bool is_nested_or_hidden(const struct index_entry *entry, const void *untracked)
{
    return entry->kind != ENTRY_FILE || table_get(untracked, entry->path);
}

static bool is_guarded(const struct index_entry *entry, const void *watch)
{
    const string_list *guarded = &((const struct index_watch *)watch)->guarded;
    each (name, guarded)
        if (starts_with(entry->path, *name) && strchr("/", entry->path[strlen(*name)]))
            return true;
    return false;
}

static entry_list guarded_entries(struct arena *arena, const struct index_watch *watch)
{
    struct index index = {watch->hash_size, is_guarded, watch, watch->name};
    index_read(&index, arena, watch->dir);
    return index.entries;
}

void watch_guarded_entries(struct survey *survey)
{
    struct git_plan *git = survey->plan->git;
    string_list in_work_trees = {0};
    for (size_t i = 0; git->index_watches.count && i < git->frozen.count; i++)
        if (!strstr(git->frozen.items[i], "/.git/") && !ends_with(git->frozen.items[i], "/.git"))
            *list_push(survey->arena, &in_work_trees) = git->frozen.items[i];
    /* A later step of the planner makes this one read-only. */
    if (git->autorun_watches.count && list_has(&git->autorun_watches.items->names, ".hutch.conf"))
        *list_push(survey->arena, &in_work_trees) =
            path_join(survey->arena, survey->workspace, ".hutch.conf");
    each (watch, &git->index_watches) {
        each (path, &in_work_trees)
            if (watch->writable && path_within(*path, watch->top))
                *list_push(survey->arena, &watch->guarded) = path_below(*path, watch->top);
        if (!watch->guarded.count)
            continue;
        entry_list *before = arena_alloc(survey->arena, sizeof *before);
        *before = guarded_entries(survey->arena, watch);
        watch->guarded_before = before;
    }
}

static void note_left_behind(struct check *check, const char *path, const char *remedy)
{
    result_note(check->result,
                "Git could not update %s, which is read-only inside. "
                "It no longer agrees with git's index, so the next `git commit -a` would undo the "
                "change. If you trust the change, run outside: %s %s",
                path, remedy, text_quote(check->arena, path));
}

/* A switch, merge or reset only warns when it cannot replace a file, and goes on to succeed. */
static void check_left_behind(struct check *check, const struct index_watch *watch)
{
    const entry_list *before = watch->guarded_before, now = guarded_entries(check->arena, watch);
    each (entry, &now) {
        const char *path = path_join(check->arena, watch->top, entry->path);
        const struct index_entry *old = index_entry_at(before, entry->path);
        /* Git notes a file's inode when it has written that file, or has added it. */
        bool was_seen = entry->inode && entry->inode == (uint32_t)stamp_at(AT_FDCWD, path).inode;
        if (!was_seen && !(old && memcmp(old->hash, entry->hash, sizeof old->hash) == 0) &&
            !entry_matches(entry, watch->hash_size, path))
            note_left_behind(check, path, "git restore");
    }
    each (old, before) {
        const char *path = path_join(check->arena, watch->top, old->path);
        if (!index_entry_at(&now, old->path) && entry_matches(old, watch->hash_size, path))
            note_left_behind(check, path, "rm");
    }
}

/* Git inside ignores a hidden file, and so goes on where it would have refused to overwrite it. */
static void check_hidden(struct check *check, const struct index_watch *watch,
                         const struct index_entry *entry)
{
    const char *path = path_join(check->arena, watch->top, entry->path);
    if (entry->kind == ENTRY_FILE && !entry_matches(entry, watch->hash_size, path))
        result_note(check->result,
                    "Git now tracks %s, which was hidden and still has your content. Move that "
                    "elsewhere, or the next `git commit -a` outside will store it.",
                    path);
}

static void check_index(struct check *check, const struct index_watch *watch)
{
    const char *file = path_join(check->arena, watch->dir, watch->name ?: "index");
    bool unchanged = stamp_same(stamp_at(AT_FDCWD, file), watch->before);
    if (is_drafted(check, watch->dir) || (unchanged && watch->stamp_suffices))
        return;

    struct index index = {watch->hash_size, is_nested_or_hidden, watch->untracked, watch->name};
    string_list nested = {0};
    struct error error;
    if (!index_read(&index, check->arena, watch->dir) ||
        !repository_nested(check->arena, watch->top, &index.entries, &nested, &error)) {
        if (watch->writable && (!unchanged || watch->was_sound))
            keep_from_git(check, file,
                          "an index that cannot be checked; `git reset` makes a new one");
        return;
    }
    if (watch->guarded.count && !unchanged)
        check_left_behind(check, watch);
    each (entry, &index.entries)
        check_hidden(check, watch, entry);
    each (top, &nested)
        if (!table_get(&watch->nested, *top) && is_in_writable_mount(check, *top))
            keep_from_git(check, path_join(check->arena, *top, ".git"),
                          "a nested repository in the index");
}

static bool is_new_link(const struct link_watch *watch, const struct link *link)
{
    const char *before = table_get(&watch->before, link->path);
    return !(before && same(before, link->target)) &&
           !strstr(path_name(link->path), SET_ASIDE_LINK);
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
                set_aside(check, link->path, link_in_git_data);
        }
    }
}

void check_git(struct check *check)
{
    const struct git_plan *git = check->plan->git;
    each (watch, &git->watches)
        check_watch(check, watch);
    each (watch, &git->link_watches)
        check_links(check, watch);
    each (watch, &git->index_watches)
        check_index(check, watch);
}
