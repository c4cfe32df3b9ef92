/* Puts mounts and guards in the order in which the sandbox makes them. */
#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

/* Otherwise `mv config old; mkdir config` would put a new file where a guarded one was. */
static void pin_ancestors(struct planner *planner, const struct mount *mount, mount_list *pins,
                          struct table *pinned)
{
    const char *folder = path_parent(planner->arena, mount->dest);
    const struct mount *below = backing_of(planner, folder);
    if (!below || below->kind != MOUNT_BIND || !(below->flags & MOUNT_WRITABLE) ||
        mount->kind == MOUNT_SYMLINK || mount->kind == MOUNT_DIRECTORY)
        return;
    for (; !same(folder, below->dest) && table_add(planner->arena, pinned, folder);
         folder = path_parent(planner->arena, folder))
        *list_push(planner->arena, pins) = (struct mount){
            .kind = MOUNT_PIN, .flags = MOUNT_OPTIONAL, .dest = folder, .origin = mount->origin};
}

struct ranked {
    const struct mount *mount;
    size_t depth, position;
};

static int by_rank(const void *left_item, const void *right_item)
{
    const struct ranked *left = left_item, *right = right_item;
    if (left->depth != right->depth)
        return left->depth < right->depth ? -1 : 1;
    int by_name = strcmp(left->mount->dest, right->mount->dest);
    return by_name ? by_name : left->position < right->position ? -1 : 1;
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
    mount_list pins = {0}, *mounts = &planner->plan->mounts;
    struct table pinned = {0};
    each (mount, mounts)
        pin_ancestors(planner, mount, &pins, &pinned);
    each (guard, &planner->guards)
        pin_ancestors(planner, guard, &pins, &pinned);

    const mount_list *lists[] = {mounts, &planner->guards, &pins};
    size_t count = 0, total = mounts->count + planner->guards.count + pins.count;
    struct ranked *all = arena_alloc(planner->arena, total * sizeof *all);
    for (size_t i = 0; i < COUNT(lists); i++) {
        each (mount, lists[i]) {
            all[count] = (struct ranked){mount, path_depth(mount->dest), count};
            count++;
        }
    }
    qsort(all, total, sizeof *all, by_rank);

    mount_list ordered = {.capacity = total + 1};
    ordered.items = arena_alloc(planner->arena, ordered.capacity * sizeof *ordered.items);
    for (size_t i = 0; i < total; i++)
        if (i == 0 || !repeats_guard(all[i - 1].mount, all[i].mount))
            ordered.items[ordered.count++] = *all[i].mount;
    if (ordered.count > MAX_MOUNTS)
        return fail(
            planner->error,
            "this needs %zu mounts, and the most is %d; name folders rather than their files",
            ordered.count, MAX_MOUNTS);

    if (!planner->plan->image || planner->plan->image_read_only)
        ordered.items[ordered.count++] =
            (struct mount){.kind = MOUNT_SEAL, .dest = "/", .origin = own_origin("system")};
    *mounts = ordered;
    return true;
}
