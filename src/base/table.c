#include "base/table.h"

#include "base/text.h"

struct table_slot {
    const char *key;
    const void *value;
    uint64_t hash;
};

/* The slot that has the key, or else the empty one where it belongs. */
static struct table_slot *find_slot(const struct table *table, const char *key, size_t size,
                                    uint64_t hash)
{
    for (uint64_t at = hash;; at++) {
        struct table_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->key ||
            (slot->hash == hash && strncmp(slot->key, key, size) == 0 && !slot->key[size]))
            return slot;
    }
}

static void *get(const struct table *table, const char *key, size_t size)
{
    return table->count ? (void *)find_slot(table, key, size, digest_bytes(0, key, size))->value
                        : NULL;
}

void *table_get(const struct table *table, const char *key)
{
    return get(table, key, strlen(key));
}

void *table_get_above(const struct table *table, const char *path)
{
    for (const char *end = strchr(path, '\0'); table->count && end && end > path;
         end = memrchr(path, '/', (size_t)(end - path))) {
        void *value = get(table, path, (size_t)(end - path));
        if (value)
            return value;
    }
    return get(table, "/", 1);
}

static void grow(struct arena *arena, struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 8;
    table->slots = arena_alloc(arena, table->capacity * sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        struct table_slot slot = old.slots[i];
        if (slot.key)
            *find_slot(table, slot.key, strlen(slot.key), slot.hash) = slot;
    }
}

void table_put(struct arena *arena, struct table *table, const char *key, const void *value)
{
    if (2 * table->count >= table->capacity)
        grow(arena, table);
    size_t size = strlen(key);
    uint64_t hash = digest_bytes(0, key, size);
    struct table_slot *slot = find_slot(table, key, size, hash);
    table->count += !slot->key;
    *slot = (struct table_slot){key, value, hash};
}

bool table_add(struct arena *arena, struct table *table, const char *key)
{
    if (table_get(table, key))
        return false;
    table_put(arena, table, key, key);
    return true;
}
