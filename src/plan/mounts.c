/* Adding mounts to a plan, and finding out what they show. */
#include <stdlib.h>

#include "base/path.h"
#include "base/text.h"
#include "plan/builder.h"

struct mount *add_mount(struct planner *planner, enum mount_kind kind, const char *dest,
                        struct origin origin)
{
    struct mount *mount = list_push(planner->arena, &planner->plan->mounts);
    *mount = (struct mount){.kind = kind, .dest = dest, .origin = origin};
    struct index_node *node = index_mark(planner->arena, &planner->index, dest, MARK_OF(kind));
    if (mount_covers(kind))
        node->top = planner->plan->mounts.count;
    return mount;
}

static struct mount *add_view(struct planner *planner, struct mount *mount, const char *source,
                              unsigned flags)
{
    struct index_node *node = index_mark(planner->arena, &planner->index, source,
                                         mount->kind == MOUNT_BIND ? MARK_BOUND : 0);
    struct source_use *use = arena_alloc(planner->arena, sizeof *use);
    *use = (struct source_use){planner->plan->mounts.count - 1, node->uses};
    node->uses = use;
    mount->source = source;
    mount->flags = flags;
    return mount;
}

struct mount *add_bind(struct planner *planner, const char *source, const char *dest,
                       unsigned flags, struct origin origin)
{
    return add_view(planner, add_mount(planner, MOUNT_BIND, dest, origin), source, flags);
}

struct mount *add_overlay(struct planner *planner, const char *lower, const char *dest,
                          unsigned flags, struct origin origin)
{
    return add_view(planner, add_mount(planner, MOUNT_OVERLAY, dest, origin), lower, flags);
}

void add_again(struct planner *planner, const struct mount *mount)
{
    struct mount *copy = add_mount(planner, mount->kind, mount->dest, mount->origin);
    if (mount->kind == MOUNT_BIND || mount->kind == MOUNT_OVERLAY)
        add_view(planner, copy, mount->source, mount->flags);
    *copy = *mount;
}

uint64_t scratch_size(const struct spec *spec)
{
    return spec->tmp_size ? spec->tmp_size : spec->limits.memory / 2;
}

struct mount *add_scratch(struct planner *planner, const char *dest, struct origin origin)
{
    struct mount *mount = add_mount(planner, MOUNT_TMPFS, dest, origin);
    mount->flags = MOUNT_WRITABLE | MOUNT_SCRATCH | (planner->spec->tmp_exec ? 0 : MOUNT_NOEXEC);
    mount->size = scratch_size(planner->spec);
    return mount;
}

static struct mount *fill(struct mount *mount, const char *text)
{
    mount->data = text;
    mount->data_size = strlen(text);
    return mount;
}

struct mount *add_file(struct planner *planner, const char *dest, const char *text,
                       struct origin origin)
{
    struct mount *file = fill(add_mount(planner, MOUNT_FILE, dest, origin), text);
    file->flags = MOUNT_OPTIONAL;
    return file;
}

void add_data(struct planner *planner, const char *dest, const char *text, struct origin origin)
{
    fill(add_mount(planner, MOUNT_DATA, dest, origin), text);
}

struct mount *add_link(struct planner *planner, const char *dest, const char *target,
                       struct origin origin)
{
    struct mount *link = add_mount(planner, MOUNT_SYMLINK, dest, origin);
    link->source = target;
    link->flags = MOUNT_OPTIONAL;
    return link;
}

const struct mount *backing_of(const struct planner *planner, const char *dest)
{
    const struct index_node *node = table_get_above(&planner->index, dest);
    while (node && !node->top)
        node = node->parent;
    return node ? &planner->plan->mounts.items[node->top - 1] : NULL;
}

static int by_position(const void *left, const void *right)
{
    return ((const struct view *)left)->mount < ((const struct view *)right)->mount ? -1 : 1;
}

view_list views_of(const struct planner *planner, const char *path)
{
    view_list views = {0};
    for (const struct index_node *node = table_get_above(&planner->index, path); node;
         node = node->parent) {
        for (const struct source_use *use = node->uses; use; use = use->next) {
            const struct mount *mount = &planner->plan->mounts.items[use->position];
            const char *dest = path_join(planner->arena, mount->dest, path_below(path, node->path));
            if (backing_of(planner, dest) == mount)
                *list_push(planner->arena, &views) = (struct view){mount, dest};
        }
    }
    if (views.count > 1)
        qsort(views.items, views.count, sizeof *views.items, by_position);
    return views;
}

const char *seen_at(const struct planner *planner, const char *path)
{
    view_list views = views_of(planner, path);
    return views.count ? views.items[0].dest : NULL;
}
