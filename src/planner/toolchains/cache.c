/*
 * --cache keep: the sandbox's ~/.cache is a folder that hutch keeps for the workspace. The user's
 * own caches stay out of it, because the host's tools would run what a command had put there.
 */
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "planner/toolchains/toolchains.h"
#include "store/store.h"

/*
 * The others are for the tools that ignore ~/.cache. They lead to the very same folder: a link to a
 * subfolder would dangle once the cache was cleared, and a mount each would slow down every run.
 */
static const char *const places[] = {".cache", ".gradle", ".npm", ".yarn"};

static bool workspace_lasts(const struct planner *planner)
{
    const struct spec *spec = planner->spec;
    bool is_writable = planner->plan->workspace && !spec->draft && !spec->discard;
    const struct resolved_rule *last = NULL;
    each (rule, &planner->rules)
        if (same(rule->dest, planner->plan->workspace_dest))
            last = rule;
    return is_writable && (!last || last->rule->access == ACCESS_RW);
}

static bool can_create(struct arena *arena, const char *folder)
{
    const char *base = store_own_base(arena, folder);
    struct statvfs disk;
    return base && access(base, W_OK) == 0 && statvfs(base, &disk) == 0 && disk.f_bavail > 0;
}

/* NULL if caches are not kept. Unless it was asked for, keeping them must never stop a run. */
static const char *kept_folder(const struct planner *planner)
{
    const struct plan *plan = planner->plan;
    bool was_asked = spec_origin(planner->spec, "cache").label;
    if (planner->spec->cache == CACHE_FRESH || planner->spec->home == HOME_KEEP || !plan->workspace)
        return NULL;
    if (!was_asked && (!workspace_lasts(planner) || planner->spec->home == HOME_RO ||
                       planner->spec->pretends_root || is_tainted(planner, plan->caller.state_dir)))
        return NULL;
    const char *folder = store_path(plan, planner->arena, "cache");
    return was_asked || access(folder, F_OK) == 0 || can_create(planner->arena, folder) ? folder
                                                                                        : NULL;
}

static struct origin cache_origin(const struct planner *planner)
{
    return (struct origin){ORIGIN_CACHE,
                           spec_origin(planner->spec, "cache").label ?: "--cache keep"};
}

bool mount_cache(struct planner *planner, const char *dest)
{
    const char *folder = kept_folder(planner);
    if (folder)
        add_system_bind(planner, folder, dest, S_IFDIR,
                        MOUNT_WRITABLE | (planner->spec->tmp_exec ? 0 : MOUNT_NOEXEC),
                        cache_origin(planner));
    return folder;
}

bool plan_cache(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const struct spec *spec = planner->spec;
    if (!plan->workspace && spec->cache == CACHE_KEEP && spec_origin(spec, "cache").label)
        return fail(planner->error, "--cache keep keeps a cache for each workspace, and this run "
                                    "has none; drop --workspace none, or use --cache fresh");

    bool can_link = false;
    for (size_t i = 0; i < COUNT(places); i++) {
        const char *dest = path_join(planner->arena, plan->home, places[i]);
        if (is_settled(planner, dest))
            continue;
        if (spec->home == HOME_KEEP && spec->cache == CACHE_FRESH)
            add_scratch(planner, dest, spec_origin(spec, "cache"));
        else if (can_link && !marked_below(&planner->index, dest, MARK_ANY_MOUNT | MARK_RULED))
            add_link(planner, dest, places[0], cache_origin(planner));
        else if (mount_cache(planner, dest))
            can_link |= i == 0;
        else
            break;
    }
    return true;
}
