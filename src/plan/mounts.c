/* The list of mounts: adding to it, looking into it, and putting it in order. */
#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

struct mount *add_mount(struct planner *planner, enum mount_kind kind, const char *dest,
                        const char *origin)
{
    struct mount *mount = list_push(planner->arena, &planner->plan->mounts);
    *mount = (struct mount){.kind = kind, .dest = dest, .origin.label = origin};
    return mount;
}

struct mount *add_bind(struct planner *planner, const char *source, const char *dest,
                       unsigned flags, const char *origin)
{
    struct mount *mount = add_mount(planner, MOUNT_BIND, dest, origin);
    mount->source = source;
    mount->flags = flags;
    return mount;
}

void add_system_bind(struct planner *planner, const char *path, mode_t type, unsigned flags,
                     const char *origin)
{
    add_bind(planner, path, path, flags, origin)->system_type =
        is_tainted(planner, path) ? 0 : type;
}

struct mount *add_scratch(struct planner *planner, const char *dest, const char *origin)
{
    const struct spec *spec = planner->spec;
    struct mount *mount = add_mount(planner, MOUNT_TMPFS, dest, origin);
    mount->flags = MOUNT_WRITABLE | MOUNT_SCRATCH | (spec->tmp_exec ? 0 : MOUNT_NOEXEC);
    mount->size = spec->tmp_size ? spec->tmp_size : spec->limits.memory / 2;
    return mount;
}

/* Optional, so that it gives way where the user mounts a folder of the host's. */
void add_file(struct planner *planner, const char *dest, const char *text, const char *origin)
{
    struct mount *mount = add_mount(planner, MOUNT_FILE, dest, origin);
    mount->data = text;
    mount->data_size = strlen(text);
    mount->flags = MOUNT_OPTIONAL;
}

const struct mount *backing_of(const struct planner *planner, const char *dest)
{
    return plan_mount_at(planner->plan, dest);
}

const char *seen_at(const struct planner *planner, const char *path)
{
    each (mount, &planner->plan->mounts) {
        const char *dest = seen_through(planner, mount, path);
        if (dest)
            return dest;
    }
    return NULL;
}

const char *seen_through(const struct planner *planner, const struct mount *mount, const char *path)
{
    bool shows_host = mount->kind == MOUNT_BIND || mount->kind == MOUNT_OVERLAY;
    const char *rest = shows_host ? path_below(path, mount->source) : NULL;
    const char *dest = rest ? path_join(planner->arena, mount->dest, rest) : NULL;
    return dest && backing_of(planner, dest) == mount ? dest : NULL;
}

/* Otherwise `mv config old; mkdir config` would put a new file where a guarded one was. */
static void pin_ancestors(struct planner *planner, const struct mount *mount, mount_list *pins)
{
    const char *folder = path_parent(planner->arena, mount->dest);
    const struct mount *below = backing_of(planner, folder);
    if (!below || below->kind != MOUNT_BIND || !(below->flags & MOUNT_WRITABLE) ||
        mount->kind == MOUNT_SYMLINK || mount->kind == MOUNT_DIRECTORY)
        return;
    for (; !same(folder, below->dest); folder = path_parent(planner->arena, folder))
        *list_push(planner->arena, pins) = (struct mount){
            .kind = MOUNT_PIN,
            .flags = MOUNT_OPTIONAL,
            .dest = folder,
            .origin = mount->origin,
        };
}

struct ranked {
    const struct mount *mount;
    size_t depth, index;
};

static int by_rank(const void *left_item, const void *right_item)
{
    const struct ranked *left = left_item, *right = right_item;
    if (left->depth != right->depth)
        return left->depth < right->depth ? -1 : 1;
    int by_name = strcmp(left->mount->dest, right->mount->dest);
    return by_name ? by_name : left->index < right->index ? -1 : 1;
}

static bool repeats_guard(const struct mount *earlier, const struct mount *mount)
{
    return (mount->kind == MOUNT_PIN || mount->kind == MOUNT_FREEZE || mount->kind == MOUNT_HIDE) &&
           (earlier->kind == mount->kind ||
            (mount->kind == MOUNT_PIN && earlier->kind == MOUNT_FREEZE)) &&
           same(earlier->dest, mount->dest);
}

bool order_mounts(struct planner *planner)
{
    struct arena *arena = planner->arena;
    mount_list pins = {0}, ordered = {0};
    each (mount, &planner->plan->mounts)
        pin_ancestors(planner, mount, &pins);
    each (guard, &planner->guards)
        pin_ancestors(planner, guard, &pins);

    LIST(struct ranked) all = {0};
    const mount_list *lists[] = {&planner->plan->mounts, &planner->guards, &pins};
    for (size_t i = 0; i < COUNT(lists); i++) {
        each (mount, lists[i]) {
            struct ranked ranked = {mount, path_depth(mount->dest), all.count};
            *list_push(arena, &all) = ranked;
        }
    }
    if (all.items)
        qsort(all.items, all.count, sizeof *all.items, by_rank);

    each (ranked, &all)
        if (ranked == all.items || !repeats_guard(ranked[-1].mount, ranked->mount))
            *list_push(arena, &ordered) = *ranked->mount;
    if (ordered.count > MAX_MOUNTS)
        return fail(
            planner->error,
            "this needs %zu mounts, and the most is %d; name folders rather than their files",
            ordered.count, MAX_MOUNTS);

    *list_push(arena, &ordered) =
        (struct mount){.kind = MOUNT_SEAL, .dest = "/", .origin.label = "system"};
    planner->plan->mounts = ordered;
    return true;
}
