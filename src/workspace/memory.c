#include "workspace/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/data.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"

enum { MAX_MEMORY_SIZE = 64 << 20, MAX_UNUSED_FOLDERS = 4096 };

/*
 * After the first line come records that each start with one of these letters. Those after RULES
 * count only if it has today's list of names, so a change to their layout needs a new letter there.
 */
static const char first_line[] = "hutch search 1\n";
enum { KNOWN = 'k', WRITTEN = 'w', RULES = 'R', TREE = 't', INDEX = 'i' };

static struct written_file take_written(struct reader *in)
{
    struct written_file file = {take_text(in)};
    take_into(in, &file.stamp, sizeof file.stamp);
    return file;
}

static struct searched_tree take_tree(struct arena *arena, struct reader *in)
{
    struct searched_tree tree = {.root = take_text(in)};
    tree.depth = (uint8_t)take_number(in, 4);
    for (uint64_t count = take_number(in, 4); count && !in->failed; count--) {
        struct folder_record *folder = (void *)take_bytes(in, sizeof *folder).at;
        if (in->failed || !folder->size || take_bytes(in, folder->size).failed || in->at[-1])
            reader_fail(in);
        *list_push(arena, &tree.folders) = folder;
    }
    return tree;
}

static struct index_record take_index(struct arena *arena, struct reader *in)
{
    struct index_record index = {.dir = take_text(in)};
    take_into(in, &index.stamp, sizeof index.stamp);
    for (uint64_t count = take_number(in, 4); count && !in->failed; count--) {
        struct index_entry *entry = list_push(arena, &index.entries);
        entry->path = take_text(in);
        entry->kind = take_number(in, 4);
        take_into(in, entry->hash, sizeof entry->hash);
    }
    return index;
}

struct memory memory_parse(struct arena *arena, const char *bytes, size_t size)
{
    struct memory memory = {.bytes = bytes, .size = size};
    struct reader in = {bytes, bytes + size};
    if (!same(take_text(&in), first_line))
        return memory;

    while (reader_left(&in)) {
        uint64_t kind = take_number(&in, 1);
        if (kind == KNOWN)
            *list_push(arena, &memory.known) = take_text(&in);
        else if (kind == WRITTEN)
            *list_push(arena, &memory.written) = take_written(&in);
        else if (kind == TREE)
            *list_push(arena, &memory.trees) = take_tree(arena, &in);
        else if (kind == INDEX)
            *list_push(arena, &memory.indexes) = take_index(arena, &in);
        else if (kind != RULES || !same(take_text(&in), data_text("secrets.list")))
            break; /* what follows was gathered by other rules */
    }
    each (file, &memory.written)
        table_put(arena, &memory.written_by_path, file->path, file);
    each (index, &memory.indexes)
        table_put(arena, &memory.indexes_by_dir, index->dir, index);
    return in.failed ? (struct memory){0} : memory;
}

bool memory_load(struct memory *memory, struct arena *arena, const char *path)
{
    struct stamp stamp;
    const char *bytes = read_stamped(arena, path, MAX_MEMORY_SIZE, &stamp);
    if (!bytes && errno == ELOOP && (path = real_path(arena, path)))
        bytes = read_stamped(arena, path, MAX_MEMORY_SIZE, &stamp);
    if (bytes)
        *memory = memory_parse(arena, bytes, stamp.size);
    return bytes != NULL;
}

static void add_text(struct buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text) + 1);
}

void add_record(struct buffer *out, char kind, const char *text)
{
    buffer_add(out, &kind, 1);
    add_text(out, text);
}

static void add_number(struct buffer *out, size_t number)
{
    uint32_t word = htobe32((uint32_t)number);
    buffer_add(out, &word, sizeof word);
}

const char *memory_format(const struct memory *memory, struct arena *arena, size_t *size)
{
    struct buffer *out = &(struct buffer){.arena = arena};
    add_text(out, first_line);
    each (path, &memory->known)
        add_record(out, KNOWN, *path);
    each (file, &memory->written) {
        add_record(out, WRITTEN, file->path);
        buffer_add(out, &file->stamp, sizeof file->stamp);
    }
    add_record(out, RULES, data_text("secrets.list"));
    size_t unused = 0;
    each (tree, &memory->trees)
        unused += tree->is_used ? 0 : tree->folders.count;
    each (tree, &memory->trees) {
        /* Other runs may need the trees that this one does not, but every run has to load them. */
        bool is_dropped = !tree->is_used && unused > MAX_UNUSED_FOLDERS;
        unused -= is_dropped ? tree->folders.count : 0;
        if (is_dropped || !tree->folders.count)
            continue;
        add_record(out, TREE, tree->root);
        add_number(out, tree->depth);
        add_number(out, tree->folders.count);
        each (folder, &tree->folders)
            buffer_add(out, *folder, sizeof **folder + (*folder)->size);
    }
    each (index, &memory->indexes) {
        add_record(out, INDEX, index->dir);
        buffer_add(out, &index->stamp, sizeof index->stamp);
        add_number(out, index->entries.count);
        each (entry, &index->entries) {
            add_text(out, entry->path);
            add_number(out, entry->kind);
            buffer_add(out, entry->hash, sizeof entry->hash);
        }
    }
    *size = out->size;
    return out->bytes;
}

bool memory_store(const char *path, const char *bytes, size_t size)
{
    scoped_arena scratch = {0};
    if (!make_directories(AT_FDCWD, path_parent(&scratch, path), 0700))
        return false;

    char *temporary = arena_printf(&scratch, "%s.XXXXXX", path);
    scoped_fd fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return false;
    if (write_all(fd, bytes, size) && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}
