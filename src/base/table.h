/* A hash table from text to pointers, in an arena. The zero value is empty. */
#pragma once

#include "base/arena.h"

struct table {
    struct table_slot *slots;
    size_t count, capacity;
};

/* The value that is stored under `key`, or NULL. */
void *table_get(const struct table *table, const char *key);

/* Stores a value, which is not NULL, in place of any earlier one. The key is not copied. */
void table_put(struct arena *arena, struct table *table, const char *key, const void *value);

/* For a table that serves as a set. False if the key was there already. */
bool table_add(struct arena *arena, struct table *table, const char *key);

/* Where the keys are clean, absolute paths: the value of the deepest one at or above `path`. */
void *table_get_above(const struct table *table, const char *path);
