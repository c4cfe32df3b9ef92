/* Finds the files that a draft has moved, so that half a move is never applied. */
#include <inttypes.h>

#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "store/draft/changes.h"

/* One end of a possible move. */
struct end {
    struct change *change;
    const char *content; /* equal for equal content */
};
typedef LIST(struct end) end_list;

struct queue {
    LIST(struct change *) changes;
    size_t taken;
};

bool may_have_moved(const struct change *change, bool ignored)
{
    return is_blob(change->before.mode) && !change->moved_to && !change->unseen &&
           !in_git_folder(change->path) && (ignored || change->class != CHANGE_IGNORED);
}

bool may_have_arrived(const struct change *change)
{
    return is_blob(change->after.mode) && !change->moved_from && change->class != CHANGE_GIT_DATA;
}

void change_pair(struct change *from, struct change *to)
{
    from->moved_to = to;
    to->moved_from = from;
    change_tie(from, to);
    if (to->class == CHANGE_IGNORED && from->class != CHANGE_IGNORED)
        to->class = CHANGE_ORDINARY;
}

static const char *size_key(struct arena *arena, const struct entry *entry)
{
    return arena_printf(arena, "%d %" PRIu64, S_ISLNK(entry->mode), entry->size);
}

/* Moving keeps a file's mtime, and that serves for one that is too large, or cannot be read. */
static struct end end_of(struct side *side, struct arena *arena, struct change *change,
                         const struct entry *entry)
{
    uint64_t digest;
    if (entry->size > LARGEST_DIGESTED || !content_digest(side, change->path, entry->mode, &digest))
        digest = (uint64_t)entry->modified.tv_sec << 30 | (uint64_t)entry->modified.tv_nsec;
    return (struct end){change, arena_printf(arena, "%s %" PRIx64, size_key(arena, entry), digest)};
}

static const char *key_of(struct arena *arena, const struct end *end, bool by_name)
{
    return by_name ? path_join(arena, end->content, path_name(end->change->path)) : end->content;
}

/* What a pass pairs. The likeliest readings come first. */
static const struct pass {
    bool by_name;
    bool replaced; /* the old place may have new content */
    bool aside;    /* the new place may be ignored or held back */
} passes[] = {
    {.by_name = true},
    {0},
    {.by_name = true, .aside = true},
    {.aside = true},
    {.replaced = true},
    {.replaced = true, .aside = true},
};

static void pair_ends(const end_list *sources, const end_list *targets, const struct pass *pass)
{
    scoped_arena arena = {0};
    struct table queues = {0};
    each (source, sources) {
        struct change *from = source->change;
        /* Empty files are all alike, and hold nothing to lose. They are paired only for the diff.
         */
        if (from->moved_to || (is_blob(from->after.mode) && !pass->replaced) ||
            (!from->before.size && (pass != passes || from->class != CHANGE_ORDINARY)))
            continue;
        const char *key = key_of(&arena, source, pass->by_name);
        struct queue *queue = table_get(&queues, key);
        if (!queue)
            table_put(&arena, &queues, key, queue = arena_alloc(&arena, sizeof *queue));
        *list_push(&arena, &queue->changes) = from;
    }
    each (target, targets) {
        struct change *to = target->change;
        struct queue *queue = table_get(&queues, key_of(&arena, target, pass->by_name));
        if (queue && queue->taken < queue->changes.count && !to->moved_from &&
            (pass->aside || to->class == CHANGE_ORDINARY))
            change_pair(queue->changes.items[queue->taken++], to);
    }
}

void changes_find_moves(struct changes *changes, struct view *view, bool ignored)
{
    scoped_arena arena = {0};
    struct table left = {0}, arrived = {0};
    each (change, &changes->list) {
        if (may_have_moved(change, ignored))
            table_add(&arena, &left, size_key(&arena, &change->before));
        if (may_have_arrived(change))
            table_add(&arena, &arrived, size_key(&arena, &change->after));
    }

    /* Only a file whose size occurs on the other side is read. */
    end_list sources = {0}, targets = {0};
    each (change, &changes->list) {
        struct end source = {0}, target = {0};
        if (may_have_moved(change, ignored) &&
            table_get(&arrived, size_key(&arena, &change->before)))
            source = end_of(&view->host, &arena, change, &change->before);
        if (may_have_arrived(change) && table_get(&left, size_key(&arena, &change->after)))
            target = end_of(&view->files, &arena, change, &change->after);
        if (source.change && target.change && same(source.content, target.content))
            continue; /* only its mode has changed */
        if (source.change)
            *list_push(&arena, &sources) = source;
        if (target.change)
            *list_push(&arena, &targets) = target;
    }
    for (size_t i = 0; i < COUNT(passes) && sources.count; i++)
        pair_ends(&sources, &targets, &passes[i]);
}
