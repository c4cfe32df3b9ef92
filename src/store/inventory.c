#include "store/inventory.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"
#include "store/draft/undo.h"
#include "store/store.h"

enum { HASH_DIGITS = 32, ID_DIGITS = 8 };

/* Among the workspaces' folders, none of whose names starts with a dot. */
#define TRASH ".trash"

static struct item measure(const char *path)
{
    struct item item = {.is_empty = true};
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        int kind = entry->fts_info;
        item.is_empty &= kind == FTS_D || kind == FTS_DP;
        if (kind == FTS_DP || kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR)
            continue;
        /* Measuring reads folders, so only the access times of files tell of use. */
        const struct stat *status = entry->fts_statp;
        item.bytes += (uint64_t)status->st_blocks * 512;
        item.last_used = MAX(item.last_used, status->st_ctime);
        item.last_used = MAX(item.last_used, kind == FTS_F ? status->st_atime : 0);
    }
    item.is_empty &= tree && errno == 0;
    if (tree)
        fts_close(tree);
    return item;
}

static string_list names_in(struct arena *arena, const char *folder)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, folder, &names);
    sort_names(&names);
    return names;
}

/* Every folder is an item, also one that a newer hutch has made. The files are hutch's records. */
static void add_items(struct inventory *inventory, struct holding *holding, const char *within)
{
    struct arena *arena = inventory->arena;
    const char *folder = path_join(arena, holding->folder, within);
    string_list names = names_in(arena, folder);
    string_list expired = same(within, "undo") ? undo_expired(arena, folder) : (string_list){0};
    each (entry, &names) {
        const char *name = *within ? path_join(arena, within, *entry) : *entry;
        const char *path = path_join(arena, holding->folder, name);
        if (same(name, "drafts") || same(name, "undo")) {
            add_items(inventory, holding, name);
            continue;
        }
        struct stat status;
        struct item item = measure(path);
        item.name = name;
        item.is_cache = same(name, "cache") || same(name, "downloads");
        item.is_expired = list_has(&expired, *entry);
        inventory->bytes += item.bytes;
        if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
            *list_push(arena, &holding->items) = item;
    }
}

/* The folder's name is a hash of the workspace, so a record that was cut short is noticed. */
static const char *recorded_workspace(const struct inventory *inventory, const char *folder)
{
    struct arena *arena = inventory->arena;
    const char *text =
        read_file(arena, AT_FDCWD, path_join(arena, folder, "workspace"), 2 * PATH_MAX, NULL);
    if (!text || !starts_with(text, STORE_FORMAT))
        return NULL;
    text += strlen(STORE_FORMAT);
    return same(place_workspace_state(arena, inventory->state_dir, text), folder) ? text : NULL;
}

static bool is_gone(const char *workspace)
{
    return workspace && access(workspace, F_OK) < 0 && (errno == ENOENT || errno == ENOTDIR);
}

void inventory_find_stranded(struct inventory *inventory)
{
    struct arena *arena = inventory->arena;
    const char *workspaces = path_join(arena, inventory->state_dir, "workspaces");
    string_list names = names_in(arena, workspaces);
    each (name, &names) {
        struct holding holding = {path_join(arena, workspaces, *name)};
        string_list drafts = names_in(arena, path_join(arena, holding.folder, "drafts"));
        holding.workspace = drafts.count ? recorded_workspace(inventory, holding.folder) : NULL;
        if (!is_gone(holding.workspace))
            continue;
        each (draft, &drafts)
            list_push(arena, &holding.items)->name = *draft;
        *list_push(arena, &inventory->holdings) = holding;
    }
}

static void add_holding(struct inventory *inventory, const char *folder)
{
    const char *name = path_name(folder), *end = strchr(name, '\0');
    struct holding *holding = list_push(inventory->arena, &inventory->holdings);
    holding->folder = folder;
    holding->id = arena_printf(inventory->arena, "%.*s%s", (int)(end - name - HASH_DIGITS), name,
                               end - ID_DIGITS);
    holding->workspace = recorded_workspace(inventory, folder);
    holding->is_gone = is_gone(holding->workspace);
    add_items(inventory, holding, "");
}

bool inventory_take(struct inventory *inventory, struct error *error)
{
    struct arena *arena = inventory->arena;
    const char *workspaces = path_join(arena, inventory->state_dir, "workspaces");
    inventory->lock = open(workspaces, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (inventory->lock < 0 && errno != ENOENT)
        return fail_errno(error, "list %s", workspaces);
    flock(inventory->lock, LOCK_EX);

    string_list names = names_in(arena, inventory->state_dir);
    each (name, &names)
        if (!is_one_of(*name, "workspaces images"))
            inventory->bytes += measure(path_join(arena, inventory->state_dir, *name)).bytes;
    names = names_in(arena, workspaces);
    each (name, &names)
        if (strlen(*name) > HASH_DIGITS)
            add_holding(inventory, path_join(arena, workspaces, *name));
    return true;
}

/* In one step, so that a prune that is killed leaves no half of a draft or a cache. */
static bool move_to_trash(const struct inventory *inventory, const char *path, struct error *error)
{
    if (inventory->is_dry_run)
        return true;
    char *place =
        arena_printf(inventory->arena, "%s/workspaces/" TRASH "/XXXXXX", inventory->state_dir);
    chmod(path, 0700); /* A sandbox may have closed it, and moving a folder writes to it. */
    return (make_directories(inventory->lock, TRASH, 0700) && mkdtemp(place) &&
            rename(path, path_join(inventory->arena, place, "item")) == 0) ||
           fail_errno(error, "remove %s", path);
}

/* The lock that store_open_record describes. No sandbox is using a folder that has no record. */
static bool exclude_sandboxes(struct arena *arena, const struct holding *holding, int *record)
{
    *record = open(path_join(arena, holding->folder, "workspace"), O_RDWR | O_CLOEXEC);
    return *record < 0 ? errno == ENOENT : flock(*record, LOCK_EX | LOCK_NB) == 0;
}

bool inventory_remove(struct inventory *inventory, struct holding *holding, struct item *item,
                      struct error *error)
{
    struct arena *arena = inventory->arena;
    const char *path = path_join(arena, holding->folder, item->name);
    scoped_fd record = -1, draft = -1;
    if (item->is_removed)
        return true;
    if (strchr(item->name, '/'))
        draft = open(path_join(arena, path, "lock"), O_RDWR | O_CLOEXEC);
    if (!exclude_sandboxes(arena, holding, &record) ||
        (draft >= 0 && fcntl(draft, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)) {
        holding->is_in_use = true;
        return true;
    }
    item->is_removed = move_to_trash(inventory, path, error);
    inventory->removed_bytes += item->is_removed ? item->bytes : 0;
    return item->is_removed;
}

bool inventory_forget(struct inventory *inventory, struct holding *holding, struct error *error)
{
    each (item, &holding->items)
        if (!item->is_removed)
            return true;
    scoped_fd record = -1;
    return !exclude_sandboxes(inventory->arena, holding, &record) ||
           move_to_trash(inventory, holding->folder, error);
}

/* A run holds a lock on its folder for as long as it lives. */
bool inventory_sweep(struct inventory *inventory, struct error *error)
{
    const char *folder = path_join(inventory->arena, inventory->state_dir, "discard");
    string_list names = names_in(inventory->arena, folder);
    each (name, &names) {
        const char *path = path_join(inventory->arena, folder, *name);
        scoped_fd lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
            continue;
        inventory->removed_bytes += measure(path).bytes;
        if (!inventory->is_dry_run && !remove_all(AT_FDCWD, path))
            return fail_errno(error, "remove %s", path);
    }
    return true;
}

bool inventory_finish(struct inventory *inventory, struct error *error)
{
    scoped_fd lock = fd_take(&inventory->lock);
    return lock < 0 || inventory->is_dry_run || remove_all(lock, TRASH) ||
           fail_errno(error, "empty %s/workspaces/" TRASH, inventory->state_dir);
}
