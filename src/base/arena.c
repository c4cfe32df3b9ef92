#include "base/arena.h"

#include <errno.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/minmax.h"

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    bool is_mapped;
    alignas(max_align_t) char bytes[];
};

/* Under a sanitizer every allocation is a block of its own, so that overruns are seen. */
#ifdef HUTCH_SANITIZED
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 8 * 1024 };
#endif

static _Noreturn void out_of_memory(void)
{
    fputs("hutch: out of memory\n", stderr);
    _exit(EXIT_SETUP_FAILED);
}

/* A large block comes zeroed from the kernel, and takes no memory until it is written to. */
static struct arena_block *add_block(struct arena *arena, size_t size)
{
    int saved = errno;
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        out_of_memory();
    *block = (struct arena_block){.next = arena->blocks, .size = size};
    arena->blocks = block;
    errno = saved;
    return block;
}

static bool map_block(struct arena *arena, size_t size, int flags)
{
    struct arena_block *block =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    if (block == MAP_FAILED)
        return false;
    *block = (struct arena_block){
        .next = arena->blocks, .size = size - sizeof *block, .is_mapped = true};
    arena->blocks = block;
    return true;
}

void arena_reserve(struct arena *arena, size_t size)
{
    if (BLOCK_SIZE != 0)
        map_block(arena, size, MAP_PRIVATE | MAP_POPULATE);
}

bool arena_share(struct arena *arena, size_t size)
{
    return map_block(arena, size, MAP_SHARED | MAP_NORESERVE);
}

void arena_share_no_further(struct arena *arena)
{
    if (madvise(arena->blocks, sizeof *arena->blocks + arena->blocks->size, MADV_DONTFORK) < 0)
        out_of_memory();
}

bool arena_is_shared(const struct arena *arena)
{
    return arena->blocks->is_mapped;
}

/* A private copy takes the block's place, which later children inherit like any other. */
void arena_unshare(struct arena *arena)
{
    struct arena_block *block = arena->blocks;
    size_t whole = sizeof *block + block->size;
    size_t used = roundup(sizeof *block + block->used, (size_t)getpagesize());
    block->size = used - sizeof *block;
    void *copy =
        mmap(NULL, used, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED || mremap(memcpy(copy, block, used), used, used,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, block) != block)
        out_of_memory();
    munmap((char *)block + used, whole - used);
}

void arena_merge(struct arena *arena, struct arena *other)
{
    struct arena_block **last = &arena->blocks;
    while (*last)
        last = &(*last)->next;
    *last = arena_take(other).blocks;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        out_of_memory();
    struct arena_block *block = arena->blocks;
    if (BLOCK_SIZE != 0 || (block && block->is_mapped))
        size = roundup(size, alignof(max_align_t));
    if (!block || block->size - block->used < size)
        block = add_block(arena, size > BLOCK_SIZE ? size : BLOCK_SIZE);
    block->used += size;
    return block->bytes + block->used - size;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

char *arena_strndup(struct arena *arena, const char *bytes, size_t size)
{
    char *copy = arena_alloc(arena, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char start[256];
    int size = vsnprintf(start, sizeof start, format, arguments);
    if (size < 0)
        out_of_memory();

    char *text = arena_alloc(arena, (size_t)size + 1);
    if (size < (int)sizeof start)
        memcpy(text, start, (size_t)size);
    else
        vsnprintf(text, (size_t)size + 1, format, again);
    va_end(again);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_make_room(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count >= *capacity) {
        *capacity = count ? 2 * count : 8;
        void *larger = arena_alloc(arena, *capacity * size);
        return count ? memcpy(larger, items, count * size) : larger;
    }
    memset((char *)items + count * size, 0, size);
    return items;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        if (arena->blocks->is_mapped)
            munmap(arena->blocks, sizeof *arena->blocks + arena->blocks->size);
        else
            free(arena->blocks);
        arena->blocks = next;
    }
}
