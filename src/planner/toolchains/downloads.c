/*
 * The package caches of cargo, Go, Maven and others. Inside, each is up to two layers: what was
 * downloaded for this workspace, over what the user had. Nothing ever writes to the user's.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/toolchains/toolchains.h"
#include "store/store.h"

enum writes { WRITES_REFUSED, WRITES_DISCARDED, WRITES_KEPT };

struct cache {
    const char *dest;
    struct origin origin;
    const char *users; /* the user's own, or NULL */
    bool owned;        /* by whoever runs inside: an overlay can copy up nothing else */
    const char *store; /* holds `files`, and the overlay's `work` */
};

static enum writes choose_writes(const struct planner *planner)
{
    const struct spec *spec = planner->spec;
    bool online = spec->net == NET_HOST || spec->hosts.count || spec->reach.count || spec->ask;
    if (spec->downloads == DOWNLOADS_KEEP)
        return planner->plan->workspace ? WRITES_KEPT : WRITES_DISCARDED;
    if (!online)
        return WRITES_REFUSED;
    /* A kept home includes its caches, but a second shell does not wait for the first to end. */
    return spec->home == HOME_KEEP && !spec_origin(spec, "downloads").label &&
                   !store_is_downloading(planner->plan, planner->arena)
               ? WRITES_KEPT
               : WRITES_DISCARDED;
}

static struct origin origin_for(enum writes writes)
{
    return (struct origin){ORIGIN_DOWNLOADS,
                           writes == WRITES_KEPT ? "--downloads keep" : "--downloads ro"};
}

/* Only some file systems can hold an overlay's upper layer. */
static bool can_keep_layer(struct arena *arena, const struct cache *cache)
{
    if (!cache->owned)
        return false;
    const char *path = cache->store;
    struct statfs status = {0};
    while (statfs(path, &status) < 0 && !same(path, "/"))
        path = path_parent(arena, path);
    return status.f_type == EXT4_SUPER_MAGIC || status.f_type == XFS_SUPER_MAGIC ||
           status.f_type == (__fsword_t)BTRFS_SUPER_MAGIC ||
           status.f_type == (__fsword_t)F2FS_SUPER_MAGIC;
}

static bool has_entries(struct arena *arena, const char *folder)
{
    string_list names = {0};
    return list_directory(arena, AT_FDCWD, folder, &names) && names.count;
}

static struct mount *add_layers(struct planner *planner, const struct cache *cache,
                                const char *lower, const char *upper, unsigned flags)
{
    struct mount *mount = add_overlay(planner, lower, cache->dest, flags, cache->origin);
    mount->upper = upper;
    mount->options = "userxattr";
    return mount;
}

static void note_left_out(struct planner *planner, const struct cache *cache)
{
    *list_push(planner->arena, &planner->plan->notes) = arena_printf(
        planner->arena, "No overlay can be written over %s here, so this run downloads without it.",
        cache->users);
}

static void mount_kept(struct planner *planner, const struct cache *cache)
{
    struct arena *arena = planner->arena;
    const char *files = path_join(arena, cache->store, "files");
    if (cache->users && can_keep_layer(arena, cache)) {
        add_layers(planner, cache, cache->users, files, MOUNT_WRITABLE)->work =
            path_join(arena, cache->store, "work");
        return;
    }
    add_bind(planner, files, cache->dest, MOUNT_WRITABLE, cache->origin);
    if (cache->users)
        note_left_out(planner, cache);
}

static void mount_unchanged(struct planner *planner, const struct cache *cache, enum writes writes)
{
    const char *kept = cache->store ? path_join(planner->arena, cache->store, "files") : NULL;
    if (kept && !has_entries(planner->arena, kept))
        kept = NULL;
    const char *users = writes == WRITES_REFUSED || cache->owned ? cache->users : NULL;
    const char *lower = users ? users : kept, *upper = users ? kept : NULL;
    if (cache->users && !users)
        note_left_out(planner, cache);

    if (lower && writes == WRITES_DISCARDED)
        add_layers(planner, cache, lower, upper, MOUNT_WRITABLE | MOUNT_SCRATCH)->size =
            scratch_size(planner->spec);
    else if (upper)
        add_layers(planner, cache, lower, upper, 0);
    else if (lower)
        add_bind(planner, lower, cache->dest, 0, cache->origin);
    else if (writes == WRITES_DISCARDED && !path_within(cache->dest, planner->plan->home))
        add_scratch(planner, cache->dest, cache->origin);
}

static void find_users(struct planner *planner, struct cache *cache, const char *path)
{
    const struct identity *identity = &planner->plan->identity;
    struct stat status;
    const char *real =
        planner->spec->toolchains == TOOLCHAINS_AUTO ? resolve(planner, path, &status) : NULL;
    if (real && S_ISDIR(status.st_mode) && may_show(planner, real)) {
        cache->users = real;
        cache->owned = status.st_uid == identity->host_uid && status.st_gid == identity->host_gid;
    }
}

/*
 * The caches keep their paths, which build directories remember. But no mount point can be made in
 * a folder of the host's, such as /usr/local/cargo: from there they move to their usual place.
 */
static const char *choose_root(struct search *search, const struct choice *choice, bool changed)
{
    struct planner *planner = search->planner;
    const char *usual = usual_root(search, choice->toolchain);
    const char *exported = word_of(search, choice->toolchain, "export");
    if (planner->spec->toolchains == TOOLCHAINS_NONE)
        return usual;
    if (!is_settled(planner, choice->root))
        return choice->root;
    if (!changed || !exported || is_ruled(planner, choice->root))
        return NULL;
    plan_setenv(planner->plan, planner->arena, exported, usual, choice->origin.label);
    return usual;
}

static void plan_caches(struct search *search, const struct choice *choice, enum writes writes,
                        const char *store)
{
    struct planner *planner = search->planner;
    const char *toolchain = word_of(search, choice->toolchain, "toolchain");
    const char *root = choose_root(search, choice, writes != WRITES_REFUSED || store);
    string_list names = words_of(search, choice->toolchain, "cache");
    each (name, &names) {
        struct cache cache = {
            .dest = root ? place_of(search, root, *name) : NULL,
            .origin = origin_for(writes),
        };
        if (!cache.dest || is_settled(planner, cache.dest = in_real_home(planner, cache.dest)))
            continue;
        if (store)
            cache.store = place_of(search, path_join(search->arena, store, toolchain), *name);
        if (choice->exists)
            find_users(planner, &cache, place_of(search, choice->root, *name));
        if (store && writes == WRITES_KEPT)
            mount_kept(planner, &cache);
        else
            mount_unchanged(planner, &cache, writes);
    }
}

/*
 * A store is written to even offline. One that holds programs is shown read-only like any
 * toolchain, and that mount remains if the overlay on top of it fails.
 */
static void plan_store(struct search *search, const struct choice *choice, enum writes writes,
                       const char *store)
{
    struct planner *planner = search->planner;
    bool can_move = word_of(search, choice->toolchain, "export");
    struct cache cache = {can_move ? choice->root : usual_root(search, choice->toolchain),
                          origin_for(writes)};
    if (choice->exists)
        find_users(planner, &cache, choice->root);
    if (is_ruled(planner, cache.dest) ||
        (is_settled(planner, cache.dest) && !marked_at(&planner->index, cache.dest, MARK_SELECTED)))
        return;
    if (store)
        cache.store =
            path_join(search->arena, store, word_of(search, choice->toolchain, "toolchain"));

    if (store && writes == WRITES_KEPT && (!cache.users || can_keep_layer(search->arena, &cache))) {
        mount_kept(planner, &cache);
        return;
    }
    if (store && writes == WRITES_KEPT)
        *list_push(search->arena, &search->plan->notes) = arena_printf(
            search->arena, "No overlay can be kept over %s here, so downloads to it do not last.",
            cache.users);

    size_t before = planner->plan->mounts.count;
    if (!cache.users || cache.owned)
        mount_unchanged(planner, &cache, WRITES_DISCARDED);
    if (planner->plan->mounts.count > before && writes == WRITES_REFUSED)
        planner->plan->mounts.items[before].flags |= MOUNT_OPTIONAL;
}

/* A PATH entry can lead to ~/.cargo while CARGO_HOME is elsewhere. The exported one counts. */
static bool is_in_use(struct search *search, const struct choice *choice)
{
    const char *name = word_of(search, choice->toolchain, "export");
    const char *exported = name ? plan_getenv(search->plan, name) : NULL;
    return !exported || same(exported, choice->root);
}

void plan_downloads(struct search *search)
{
    enum writes writes = choose_writes(search->planner);
    const char *store =
        search->plan->workspace ? store_path(search->plan, search->arena, "downloads") : NULL;
    if (store && writes != WRITES_KEPT && access(store, F_OK) < 0)
        store = NULL;
    each (choice, &search->choices) {
        if (!choice->exists && !store && writes == WRITES_REFUSED)
            continue;
        if (word_of(search, choice->toolchain, "cache") && is_in_use(search, choice))
            plan_caches(search, choice, writes, store);
        else if (word_of(search, choice->toolchain, "store") && is_in_use(search, choice))
            plan_store(search, choice, writes, store);
    }
}
