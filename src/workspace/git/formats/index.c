#include "workspace/git/formats/index.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/git/formats/reader.h"

enum {
    MODE_GITLINK = 0160000,
    FLAG_EXTENDED = 0x4000,
    FLAG_NAME_SIZE = 0x0fff,
};

/* An index up to this size is read into the plan's arena: a scratch arena would cost more time. */
enum { SMALL_INDEX = 4096 };

/* Where an entry starts in the file, and whether it can be read without the one before it. */
struct place {
    uint32_t offset;
    bool alone;
};

/* One file of an index, while it is read. */
struct parser {
    struct index *index;
    struct arena *arena, *scratch;
    const char *start;
    struct reader in;
    uint64_t version, count;
    struct place *places;
    struct reader link; /* the extension that makes an index split */
    size_t path_size;
    char path[PATH_MAX];
};

static uint64_t take_varint(struct reader *in)
{
    uint64_t byte = take_number(in, 1), value = byte & 0x7f;
    while (byte & 0x80 && value <= PATH_MAX) {
        byte = take_number(in, 1);
        value = (value + 1) << 7 | (byte & 0x7f);
    }
    return value;
}

/* Version 4 gives each path as an edit of the one before. The others pad theirs to 8 bytes. */
static void take_path(struct parser *parser, struct place *place, size_t stated_size)
{
    struct reader *in = &parser->in;
    uint64_t dropped = parser->version == 4 ? take_varint(in) : parser->path_size;
    const char *rest = take_text(in);
    size_t kept = parser->path_size - dropped, size = kept + strlen(rest);
    if (dropped > parser->path_size || size >= PATH_MAX || size != stated_size) {
        reader_fail(in);
        return;
    }
    memcpy(parser->path + kept, rest, size - kept + 1);
    parser->path_size = size;
    place->alone = kept == 0;
    if (parser->version != 4)
        take_bytes(in, -((size_t)(in->at - parser->start) - place->offset) % 8);
}

static struct index_entry take_entry(struct parser *parser, struct place *place)
{
    struct reader *in = &parser->in;
    place->offset = (uint32_t)(in->at - parser->start);

    struct index_entry entry = {.path = parser->path};
    entry.changed = (int64_t)take_number(in, 4) * SECOND;
    entry.changed += (int64_t)take_number(in, 4);
    take_bytes(in, 8); /* mtime */
    entry.device = take_number(in, 4);
    entry.inode = take_number(in, 4);
    uint64_t type = take_number(in, 4) & S_IFMT;
    entry.kind = type == MODE_GITLINK ? ENTRY_GITLINK : type == S_IFDIR ? ENTRY_FOLDER : ENTRY_FILE;
    take_bytes(in, 12); /* owner, group and size */
    take_into(in, entry.hash, parser->index->hash_size);

    uint64_t flags = take_number(in, 2);
    take_bytes(in, flags & FLAG_EXTENDED ? 2 : 0);
    take_path(parser, place, flags & FLAG_NAME_SIZE);
    return entry;
}

/* In a split index, an entry without a path is the new state of one in the shared file. */
static void keep_if_wanted(struct parser *parser, struct index_entry entry)
{
    struct index *index = parser->index;
    if (entry.path[0] && index->wanted && !index->wanted(&entry, index->context))
        return;
    entry.path = arena_strdup(parser->arena, entry.path);
    *list_push(parser->arena, &index->entries) = entry;
}

/*
 * With this table git reads the entries in several threads, each from its own offset. A table that
 * lied could show git an entry that a reader from the start does not see.
 */
static bool offsets_agree(const struct parser *parser, struct reader table)
{
    uint64_t next = 0;
    take_bytes(&table, 4); /* version */
    while (reader_left(&table)) {
        uint64_t offset = take_number(&table, 4), count = take_number(&table, 4);
        if (next >= parser->count || parser->places[next].offset != offset ||
            !parser->places[next].alone)
            return false;
        next += count;
    }
    return !table.failed && next == parser->count;
}

static bool take_extensions(struct parser *parser)
{
    struct reader *in = &parser->in;

    /* Git finds this pointer to the extensions by counting back from the end. It must not lie. */
    size_t pointer_size = 12 + parser->index->hash_size;
    if ((size_t)(in->end - parser->start) >= pointer_size) {
        struct reader pointer = {in->end - pointer_size, in->end};
        if (memcmp(take_bytes(&pointer, 8).at, "EOIE", 4) == 0 &&
            take_number(&pointer, 4) != (uint64_t)(in->at - parser->start))
            return false;
    }

    while (reader_left(in)) {
        char name[5] = {0};
        take_into(in, name, 4);
        struct reader data = take_bytes(in, take_number(in, 4));
        /* A name in capitals marks an extension that a reader need not understand. */
        bool optional = (name[0] >= 'A' && name[0] <= 'Z') || same(name, "sdir");
        if (same(name, "link") && !parser->link.at)
            parser->link = data;
        else if (!optional || (same(name, "IEOT") && !offsets_agree(parser, data)))
            return false;
    }
    return !in->failed;
}

static bool parse_file(struct parser *parser, const char *bytes, size_t size)
{
    enum { SMALLEST_ENTRY = 64 };
    struct index *index = parser->index;
    if (size < 12 + index->hash_size || size > MAX_INDEX_SIZE || memcmp(bytes, "DIRC", 4) != 0)
        return false;
    parser->start = bytes;
    parser->in = (struct reader){bytes + 4, bytes + size - index->hash_size};
    parser->version = take_number(&parser->in, 4);
    parser->count = take_number(&parser->in, 4);
    if (parser->version < 2 || parser->version > 4 || parser->count > size / SMALLEST_ENTRY)
        return false;

    parser->places = arena_alloc(parser->scratch, (parser->count + 1) * sizeof *parser->places);
    for (size_t i = 0; i < parser->count && !parser->in.failed; i++)
        keep_if_wanted(parser, take_entry(parser, &parser->places[i]));
    return !parser->in.failed && take_extensions(parser);
}

/* An EWAH bitmap: runs of words that are all zeros or all ones, each followed by literal words. */
static bool *take_bitmap(struct arena *arena, struct reader *in, size_t count)
{
    bool *bits = arena_alloc(arena, count + 1);
    if (!reader_left(in))
        return bits;
    take_bytes(in, 4); /* the number of bits */
    struct reader words = take_bytes(in, take_number(in, 4) * 8);
    take_bytes(in, 4); /* where the last run starts */

    for (uint64_t at = 0; reader_left(&words);) {
        uint64_t marker = take_number(&words, 8), run = (marker >> 1 & UINT32_MAX) * 64;
        for (uint64_t i = at; marker & 1 && i < at + run && i < count; i++)
            bits[i] = true;
        at += at <= count ? run : 0;
        for (uint64_t literals = marker >> 33; literals && !words.failed; literals--, at += 64) {
            uint64_t word = take_number(&words, 8);
            for (uint64_t i = 0; i < 64 && at + i < count; i++)
                bits[at + i] = word >> i & 1;
        }
    }
    if (words.failed)
        reader_fail(in);
    return bits;
}

static bool read_shared(struct parser *parser, const char *dir, struct index *shared)
{
    struct buffer name = {.arena = parser->scratch};
    for (size_t i = 0; i < shared->hash_size; i++)
        buffer_printf(&name, "%02x", (unsigned)take_number(&parser->link, 1));
    if (strspn(buffer_text(&name), "0") == name.size)
        return true;

    struct stamp stamp;
    const char *path = arena_printf(parser->scratch, "%s/sharedindex.%s", dir, name.bytes);
    const char *bytes = read_stamped(parser->scratch, path, MAX_INDEX_SIZE, &stamp);
    struct parser second = {.index = shared, .arena = parser->scratch, .scratch = parser->scratch};
    return bytes && parse_file(&second, bytes, stamp.size);
}

static bool merge_shared(struct parser *parser, const char *dir)
{
    struct index *index = parser->index, shared = {.hash_size = index->hash_size};
    if (!read_shared(parser, dir, &shared))
        return false;
    const bool *deleted = take_bitmap(parser->scratch, &parser->link, shared.entries.count);
    const bool *replaced = take_bitmap(parser->scratch, &parser->link, shared.entries.count);

    entry_list own = index->entries;
    index->entries = (entry_list){0};
    size_t next = 0;
    for (size_t i = 0; i < shared.entries.count; i++) {
        struct index_entry entry = shared.entries.items[i];
        if (replaced[i]) {
            if (next == own.count || own.items[next].path[0])
                return false;
            entry = own.items[next++];
            entry.path = shared.entries.items[i].path;
        }
        if (!deleted[i])
            keep_if_wanted(parser, entry);
    }
    for (; next < own.count; next++)
        *list_push(parser->arena, &index->entries) = own.items[next];
    return !parser->link.failed;
}

/* Git checks a path when it is added, and not when it reads the index. */
static bool stays_within(const char *path)
{
    do {
        size_t size = strcspn(path, "/");
        if (size <= 2 && strspn(path, ".") == size)
            return false;
        path += size + (path[size] == '/');
    } while (*path);
    return true;
}

static int by_path(const void *left, const void *right)
{
    const struct index_entry *first = left, *second = right;
    return strcmp(first->path, second->path);
}

bool index_parse(struct index *index, struct arena *arena, const char *bytes, size_t size,
                 const char *dir)
{
    scoped_arena scratch = {0};
    struct parser parser = {
        .index = index, .arena = arena, .scratch = size <= SMALL_INDEX ? arena : &scratch};
    bool sound =
        parse_file(&parser, bytes, size) && (!parser.link.at || merge_shared(&parser, dir));
    index->split = parser.link.at != NULL;
    each (entry, &index->entries)
        sound = sound && stays_within(entry->path);
    if (!sound) {
        index->entries = (entry_list){0};
        errno = EBADMSG;
    } else if (index->entries.count) {
        qsort(index->entries.items, index->entries.count, sizeof *index->entries.items, by_path);
    }
    return sound;
}

bool index_read(struct index *index, struct arena *arena, const char *dir)
{
    scoped_arena scratch = {0};
    const char *path = path_join(arena, dir, index->name ?: "index");
    const char *bytes = read_stamped(arena, path, SMALL_INDEX, &index->stamp);
    if (!bytes && errno == EFBIG)
        bytes = read_stamped(&scratch, path, MAX_INDEX_SIZE, &index->stamp);
    return bytes ? index_parse(index, arena, bytes, index->stamp.size, dir) : errno == ENOENT;
}

const struct index_entry *index_find(const entry_list *entries, const char *prefix)
{
    size_t low = 0, high = entries->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(entries->items[middle].path, prefix) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < entries->count && starts_with(entries->items[low].path, prefix);
    return found ? &entries->items[low] : NULL;
}

const struct index_entry *index_entry_at(const entry_list *entries, const char *path)
{
    const struct index_entry *entry = index_find(entries, path);
    return entry && same(entry->path, path) ? entry : NULL;
}
