#include "store/image/collect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "store/draft/side.h"
#include "store/image/image.h"
#include "store/store.h"

static string_list names_in(struct arena *arena, const char *top, const char *folder)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, path_join(arena, top, folder), &names);
    return names;
}

/* The name of one draft over each tree that has any, by the tree's id. */
static struct table find_drafts(const struct collection *collection)
{
    struct arena *arena = collection->arena;
    const char *trees = arena_printf(arena, STORE_FORMAT "%s/trees/", collection->store);
    string_list workspaces = names_in(arena, collection->state_dir, "workspaces");
    struct table found = {0};
    each (name, &workspaces) {
        const char *folder = arena_printf(arena, "%s/workspaces/%s", collection->state_dir, *name);
        char *record =
            read_file(arena, AT_FDCWD, path_join(arena, folder, "workspace"), 2 * PATH_MAX, NULL);
        if (!record || !starts_with(record, trees))
            continue;
        string_list drafts = names_in(arena, folder, "drafts");
        char *rest = record + strlen(trees);
        if (drafts.count)
            table_put(arena, &found, strsep(&rest, "/"), drafts.items[0]);
    }
    return found;
}

/* Holds off new users of a tree until the descriptor is closed. False if it has one now. */
static bool exclude_users(const struct collection *collection, const char *id, int *record)
{
    *record = open(arena_printf(collection->arena, "%s/trees/%s/record", collection->store, id),
                   O_RDWR | O_CLOEXEC);
    return *record < 0 ? errno == ENOENT : flock(*record, LOCK_EX | LOCK_NB) == 0;
}

bool image_remove(const struct collection *collection, const char *name, struct error *error)
{
    struct arena *arena = collection->arena;
    if (!image_check_name(name, error))
        return false;
    const char *link = image_link(arena, collection->store, name);
    const char *tree = read_link(arena, AT_FDCWD, link);
    if (!tree)
        return fail(error, "there is no image %s; `hutch image list` shows them", name);
    scoped_fd lock = image_store_lock(arena, collection->store, error), record = -1;
    if (lock < 0)
        return false;

    struct table drafts = find_drafts(collection);
    const char *draft = table_get(&drafts, path_name(tree));
    if (draft)
        return fail(error,
                    "the image %s is in use by the draft %s; discard that first, or remove it "
                    "with `hutch prune`",
                    name, draft);
    if (!exclude_users(collection, path_name(tree), &record))
        return fail(error, "the image %s is in use by a sandbox; try again when that has ended",
                    name);
    return unlink(link) == 0 || fail_errno(error, "remove %s", link);
}

/* In one step, so that a hutch that is killed leaves no half of a tree or a layer. */
static bool throw_away(struct collection *collection, const char *kind, const char *id,
                       uint64_t bytes, struct error *error)
{
    struct arena *arena = collection->arena;
    const char *path = arena_printf(arena, "%s/%s/%s", collection->store, kind, id);
    const char *trash = path_join(arena, collection->store, "tmp");
    collection->removed_bytes += bytes;
    return collection->is_dry_run ||
           (make_directories(AT_FDCWD, trash, 0755) &&
            rename(path, mkdtemp(arena_printf(arena, "%s/XXXXXX", trash)) ?: "") == 0) ||
           fail_errno(error, "remove %s", path);
}

/* Among the needed layers, for a tree that stays and whose record cannot be read. */
#define ANY_LAYER "*"

/* `needed` gets the layers of the trees that stay. */
static bool collect_trees(struct collection *collection, struct table *needed, struct error *error)
{
    struct arena *arena = collection->arena;
    const char *store = collection->store;
    string_list names = image_names(arena, store), trees = names_in(arena, store, "trees");
    struct table kept = find_drafts(collection);
    each (name, &names)
        table_add(arena, &kept,
                  path_name(read_link(arena, AT_FDCWD, image_link(arena, store, *name)) ?: "/"));
    collection->images = names.count;

    each (id, &trees) {
        scoped_fd record = -1;
        struct image image;
        bool is_read = image_read(&image, arena, store, *id, error);
        collection->bytes += image.tree_bytes;
        if (!collection->was_busy && !table_get(&kept, *id) &&
            exclude_users(collection, *id, &record)) {
            if (!throw_away(collection, "trees", *id, image.tree_bytes, error))
                return false;
        } else if (is_read) {
            each (layer, &image.layers)
                table_add(arena, needed, *layer);
        } else {
            table_add(arena, needed, ANY_LAYER);
        }
    }
    return true;
}

static bool collect_layers(struct collection *collection, const struct table *needed,
                           struct error *error)
{
    struct arena *arena = collection->arena;
    string_list layers = names_in(arena, collection->store, "layers");
    collection->layers = layers.count;
    each (id, &layers) {
        const char *size = arena_printf(arena, "%s/layers/%s/size", collection->store, *id);
        uint64_t bytes = 0;
        text_to_number(read_link(arena, AT_FDCWD, size) ?: "", UINT64_MAX, &bytes);
        collection->bytes += bytes;
        if (collection->was_busy || table_get(needed, *id) || table_get(needed, ANY_LAYER))
            continue;
        collection->removed_layers++;
        if (!throw_away(collection, "layers", *id, bytes, error))
            return false;
    }
    return true;
}

bool image_collect(struct collection *collection, struct error *error)
{
    struct arena *arena = collection->arena;
    const char *trash = path_join(arena, collection->store, "tmp");
    /* Whoever may only read a shared store has nothing to remove from it. */
    if (access(path_join(arena, collection->store, "format"), W_OK) < 0)
        return true;
    scoped_fd lock = image_store_lock(arena, collection->store, error);
    if (lock < 0)
        return false;
    collection->was_busy = flock(lock, LOCK_EX | LOCK_NB) < 0;

    struct side left_over;
    if (!collection->was_busy && side_open(&left_over, AT_FDCWD, trash)) {
        if (names_in(arena, trash, ".").count)
            collection->bytes = collection->removed_bytes = side_size(&left_over, "");
        side_close(&left_over);
    }
    struct table needed = {0};
    return collect_trees(collection, &needed, error) &&
           collect_layers(collection, &needed, error) &&
           (collection->was_busy || collection->is_dry_run || remove_all(AT_FDCWD, trash) ||
            fail_errno(error, "empty %s", trash));
}
