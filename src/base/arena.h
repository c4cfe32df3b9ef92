/* An arena owns the memory of one run, or one call, and frees it all at once. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The zero value is an empty arena. */
struct arena {
    struct arena_block *blocks;
};

/* Frees an arena at the end of its scope: `scoped_arena scratch = {0};` */
#define scoped_arena __attribute__((cleanup(arena_free), unused)) struct arena

/* Memory is zeroed. Running out of it ends the process with 125, so none of these can fail. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
char *arena_strdup(struct arena *arena, const char *text) __attribute__((returns_nonnull));
char *arena_strndup(struct arena *arena, const char *bytes, size_t size)
    __attribute__((returns_nonnull));
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments);
void arena_free(struct arena *arena);

/* Hands an arena's memory on to a new owner. */
static inline struct arena arena_take(struct arena *arena)
{
    struct arena taken = *arena;
    *arena = (struct arena){0};
    return taken;
}

/* Frees an arena that lies in its own memory, as part of the struct that it was made for. */
static inline void arena_free_with_owner(struct arena arena)
{
    arena_free(&arena);
}

/* Brings this much memory in with one system call, where each page would cost a fault. */
void arena_reserve(struct arena *arena, size_t size);

/* Moves all of `other` into `arena`. */
void arena_merge(struct arena *arena, struct arena *other);

/*
 * What a child that is forked after arena_share allocates here, its parent finds at the same
 * addresses, as long as arena_is_shared holds in the child. The arena must be empty, and only the
 * part of `size` that is used takes memory. Once the child has ended, the parent unshares it.
 */
bool arena_share(struct arena *arena, size_t size);
void arena_share_no_further(struct arena *arena); /* with the children that are forked later */
bool arena_is_shared(const struct arena *arena);
void arena_unshare(struct arena *arena);

/* A growing array. The zero value is empty. Pushing may move the items. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Appends a zeroed item and gives its address: `*list_push(arena, &names) = name;` */
#define list_push(arena, list)                                                                     \
    ((list)->items = arena_make_room((arena), (list)->items, (list)->count, &(list)->capacity,     \
                                     sizeof *(list)->items),                                       \
     &(list)->items[(list)->count++])

/* Loops with `item` pointing at each element. The body must not push to the same list. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define each(item, list)                                                                           \
    for (__typeof__(&*(list)->items) item = (list)->items;                                         \
         item && item < (list)->items + (list)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

typedef LIST(const char *) string_list;
