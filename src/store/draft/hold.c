/* Which changes could make the host run code that nobody asked it to run. */
#include <fcntl.h>
#include <strings.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/autorun.h"
#include "plan/workspace.h"
#include "store/draft/changes.h"

struct guarded {
    const char *path, *reason;
};

struct holder {
    struct layer *layer;
    autorun_list autoruns;

    /* what the host's own set-up leads to, whether it exists or not */
    LIST(struct guarded) guarded;
};

/* What commits, merges and fetches write. Anything else in a git folder may be a way to run code.
 */
static const char *const git_data_files[] = {
    "AUTO_MERGE", "CHERRY_PICK_HEAD", "COMMIT_EDITMSG", "FETCH_HEAD", "HEAD",        "MERGE_HEAD",
    "MERGE_MODE", "MERGE_MSG",        "MERGE_RR",       "ORIG_HEAD",  "REBASE_HEAD", "REVERT_HEAD",
    "SQUASH_MSG", "TAG_EDITMSG",      "index",          "info/refs",  "packed-refs", "shallow",
};
static const char *const git_data_folders[] = {
    "lfs/objects", "logs", "objects", "refs", "reftable", "rr-cache",
};

static bool is_git_data(const char *rest, mode_t mode)
{
    if (S_ISLNK(mode) || S_ISFIFO(mode) || ends_with(rest, "alternates"))
        return false;
    for (size_t i = 0; i < COUNT(git_data_files); i++)
        if (same(rest, git_data_files[i]))
            return !S_ISDIR(mode);
    for (size_t i = 0; i < COUNT(git_data_folders); i++)
        if (lies_in(rest, git_data_folders[i]))
            return true;
    return (starts_with(rest, "sharedindex.") && !strchr(rest, '/')) ||
           (S_ISDIR(mode) && (same(rest, "info") || same(rest, "lfs")));
}

/* Git itself takes all of these for its folder, because some file system would. */
static bool is_git_name(const char *name, size_t size)
{
    while (size && (name[size - 1] == '.' || name[size - 1] == ' '))
        size--;
    return (size == 4 && strncasecmp(name, ".git", size) == 0) ||
           (size == 5 && strncasecmp(name, "git~1", size) == 0);
}

const char *in_git_folder(const char *path)
{
    for (const char *name = path; *name;) {
        const char *end = strchrnul(name, '/'), *next = end + (*end == '/');
        if (is_git_name(name, (size_t)(end - name)))
            return next;
        name = next;
    }
    return NULL;
}

static void hold(const struct holder *holder, struct change *change, const char *end,
                 const char *reason)
{
    change->class = CHANGE_HELD;
    change->held_at =
        arena_strndup(holder->layer->arena, change->path, (size_t)(end - change->path));
    change->held_for = reason;
}

/* Whether the host has `name` in the folder that the change's path reaches at `rest`. */
static bool host_has(const struct holder *holder, const struct change *change, const char *rest,
                     const char *name)
{
    struct layer *layer = holder->layer;
    const char *path =
        arena_printf(layer->arena, "%.*s%s", (int)(rest - change->path), change->path, name);
    struct stat status;
    return tree_look(&layer->host, path, &status) && S_ISREG(status.st_mode);
}

/* Only a repository that the host has already can be trusted with new commits. */
static void classify_git(const struct holder *holder, struct change *change, const char *rest)
{
    if (!*rest || !host_has(holder, change, rest, "config")) {
        hold(holder, change, *rest ? rest - 1 : rest, "a nested repository");
        return;
    }
    if (starts_with(rest, "modules/"))
        for (const char *slash = rest; (slash = strchr(slash + 1, '/'));)
            if (host_has(holder, change, slash + 1, "config"))
                rest = slash + 1;

    if (is_git_data(rest, change->after.mode))
        change->class = CHANGE_GIT_DATA;
    else
        hold(holder, change, strchrnul(rest, '/'), "git's hooks, configuration or state");
}

static bool hold_by_name(const struct holder *holder, struct change *change)
{
    for (const char *name = change->path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        const struct autorun *row = autorun_find(&holder->autoruns, name, (size_t)(end - name));
        if (row) {
            hold(holder, change, end, row->what);
            return true;
        }
    }
    return false;
}

static bool hold_guarded(const struct holder *holder, struct change *change)
{
    each (guarded, &holder->guarded) {
        /* A link above the path would let the draft choose what is there. */
        bool leads_there = S_ISLNK(change->after.mode) && lies_in(guarded->path, change->path);
        if (!leads_there && !lies_in(change->path, guarded->path))
            continue;
        hold(holder, change, change->path + strlen(leads_there ? change->path : guarded->path),
             guarded->reason);
        return true;
    }
    return false;
}

static void classify(const struct holder *holder, struct change *change)
{
    const char *rest = in_git_folder(change->path), *end = strchr(change->path, '\0');
    if (change->secret)
        hold(holder, change, end, "replaces a hidden file");
    else if (rest)
        classify_git(holder, change, rest);
    if (change->class == CHANGE_HELD || hold_guarded(holder, change) || rest ||
        hold_by_name(holder, change))
        return;
    /* With a HEAD, a plain folder can pass for a bare repository and bring its configuration. */
    if (same(path_name(change->path), "HEAD") && change->after.mode && !S_ISDIR(change->after.mode))
        hold(holder, change, end, "could make its folder a repository");
}

static void add_guarded(struct holder *holder, const char *host_path, const char *reason)
{
    const char *path = path_below(host_path, holder->layer->store->workspace);
    /* A git folder is frozen as a whole under --git ro, and has rules of its own here. */
    if (path && *path && !in_git_folder(path))
        *list_push(holder->layer->arena, &holder->guarded) = (struct guarded){path, reason};
}

static void find_guarded(struct holder *holder, const struct plan *plan)
{
    struct arena *arena = holder->layer->arena;
    each (frozen, &plan->git->frozen)
        add_guarded(holder, *frozen, "git's hooks or configuration");
    each (watch, &plan->git->watches)
        if (watch->kind == WATCH_ABSENT)
            add_guarded(holder, watch->path, "git's hooks or configuration");

    /* The host's .envrc, say, may be a link to a file with a harmless name. */
    each (row, &holder->autoruns) {
        const char *path = path_join(arena, plan->workspace, row->name);
        if (read_link(arena, AT_FDCWD, path) && (path = real_path(arena, path)))
            add_guarded(holder, path, row->what);
    }
}

void changes_hold(struct changes *changes, struct layer *layer, const struct plan *plan)
{
    struct holder holder = {layer, autorun_load(layer->arena)};
    find_guarded(&holder, plan);
    each (change, &changes->list)
        classify(&holder, change);

    /* What is in a new directory cannot arrive without it. */
    each (change, &changes->list)
        for (size_t i = 1; change->secret && S_ISDIR(change->after.mode) && i <= change->inner; i++)
            hold(&holder, change + i, change[i].path + strlen(change->path), change->held_for);
}
