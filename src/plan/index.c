#include "plan/index.h"

#include "base/path.h"

static struct index_node *node_at(struct arena *arena, struct table *index, const char *path)
{
    struct index_node *node = table_get(index, path);
    if (!node) {
        node = arena_alloc(arena, sizeof *node);
        node->path = path;
        node->parent = path[1] ? node_at(arena, index, path_parent(arena, path)) : NULL;
        table_put(arena, index, path, node);
    }
    return node;
}

struct index_node *index_mark(struct arena *arena, struct table *index, const char *path,
                              unsigned marks)
{
    struct index_node *node = node_at(arena, index, path);
    node->marks |= marks;
    for (struct index_node *above = node->parent; above; above = above->parent)
        above->marks_below |= marks;
    return node;
}

const char *marked_above(const struct table *index, const char *path, unsigned marks)
{
    const struct index_node *node = table_get_above(index, path);
    while (node && !(node->marks & marks))
        node = node->parent;
    return node ? node->path : NULL;
}

bool marked_at(const struct table *index, const char *path, unsigned marks)
{
    const struct index_node *node = table_get(index, path);
    return node && node->marks & marks;
}

bool marked_below(const struct table *index, const char *path, unsigned marks)
{
    const struct index_node *node = table_get(index, path);
    return node && node->marks_below & marks;
}
