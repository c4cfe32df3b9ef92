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
#include "spec/places.h"

enum { MAX_MEMORY_SIZE = 64 << 20 };

/* After the first line, records that each start with one of these. */
static const char first_line[] = "hutch search 1\n";
enum { KNOWN = 'k', RULES = 'r', FOLDER = 'f', INDEX = 'i' };

static struct folder_record *take_folder(struct arena *arena, struct reader *in)
{
    struct folder_record *folder = arena_alloc(arena, sizeof *folder);
    folder->path = take_text(in);
    take_into(in, &folder->stamp, sizeof folder->stamp);
    folder->subfolder_count = take_number(in, 4);
    folder->names = take_bytes(in, take_number(in, 4));
    return folder;
}

static struct index_record take_index(struct arena *arena, struct reader *in)
{
    struct index_record index = {.dir = take_text(in)};
    take_into(in, &index.stamp, sizeof index.stamp);
    for (uint64_t count = take_number(in, 4); count && !in->failed; count--) {
        struct index_entry *entry = list_push(arena, &index.entries);
        entry->path = take_text(in);
        entry->kind = take_number(in, 4);
        entry->unwatched = take_number(in, 4);
        take_into(in, entry->hash, sizeof entry->hash);
    }
    return index;
}

struct memory memory_parse(struct arena *arena, const char *bytes, size_t size)
{
    struct memory memory = {0};
    struct reader in = {bytes, bytes + size};
    if (!same(take_text(&in), first_line))
        return memory;

    while (reader_left(&in)) {
        uint64_t kind = take_number(&in, 1);
        if (kind == KNOWN)
            *list_push(arena, &memory.known) = take_text(&in);
        else if (kind == FOLDER)
            *list_push(arena, &memory.folders) = take_folder(arena, &in);
        else if (kind == INDEX)
            *list_push(arena, &memory.indexes) = take_index(arena, &in);
        else if (kind != RULES || !same(take_text(&in), data_text("secrets.list")))
            break; /* what follows was gathered by other rules */
    }
    each (folder, &memory.folders)
        table_put(arena, &memory.folders_by_path, (*folder)->path, *folder);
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
    add_record(out, RULES, data_text("secrets.list"));
    each (item, &memory->folders) {
        const struct folder_record *folder = *item;
        add_record(out, FOLDER, folder->path);
        buffer_add(out, &folder->stamp, sizeof folder->stamp);
        add_number(out, folder->subfolder_count);
        add_number(out, reader_left(&folder->names));
        buffer_add(out, folder->names.at, reader_left(&folder->names));
    }
    each (index, &memory->indexes) {
        add_record(out, INDEX, index->dir);
        buffer_add(out, &index->stamp, sizeof index->stamp);
        add_number(out, index->entries.count);
        each (entry, &index->entries) {
            add_text(out, entry->path);
            add_number(out, entry->kind);
            add_number(out, entry->unwatched);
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

static const char *mark_file(struct arena *arena, const char *state_dir, const char *path)
{
    const char *name = path_name(place_workspace_state(arena, state_dir, path));
    return arena_printf(arena, "%s/hidden/%s", state_dir, name);
}

bool mark_is_set(const char *state_dir, const char *path)
{
    scoped_arena scratch = {0};
    return may_exist(mark_file(&scratch, state_dir, path));
}

bool mark_set(const char *state_dir, const char *path)
{
    scoped_arena scratch = {0};
    const char *file = mark_file(&scratch, state_dir, path);
    return access(file, F_OK) == 0 ||
           (make_directories(AT_FDCWD, path_parent(&scratch, file), 0700) &&
            (mknod(file, S_IFREG | 0600, 0) == 0 || errno == EEXIST));
}

void mark_clear(const char *state_dir, const char *path)
{
    scoped_arena scratch = {0};
    unlink(mark_file(&scratch, state_dir, path));
}
