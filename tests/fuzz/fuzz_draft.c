/* A draft's stored records, and the output of the diff program, which has read a command's files.
 */
#include <assert.h>

#include "store/draft/patch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_records(struct arena *arena, const char *text, size_t size)
{
    record_list records;
    if (!records_parse(&records, arena, text, size))
        return;
    each (record, &records) {
        const char *wrapped = arena_printf(arena, "/%s/", record->path);
        assert(!strstr(wrapped, "/../") && !strstr(wrapped, "//"));
        assert(records_find(&records, record->path) == record);
    }
}

static void show_hunks(struct arena *arena, const char *text, size_t size)
{
    const char *path =
        arena_printf(arena, "x%s", arena_strndup(arena, text, size < 40 ? size : 40));
    struct change list[] = {
        {"edited", {S_IFREG | 0644}, {S_IFREG | 0755}, .selected = true},
        {path, {S_IFREG | 0644}, {S_IFLNK | 0777}, .selected = true, .conflict = true},
    };
    struct changes changes = {.list = {list, COUNT(list)}};
    struct error error;
    if (!hunks_parse(&changes, arena, text, size, &error))
        return;

    struct buffer shown = {.arena = arena};
    patch_write(&shown, &changes, (struct patch_style){.terminal = true});
    for (size_t i = 0; i < shown.size; i++)
        assert((unsigned char)shown.bytes[i] >= ' ' || shown.bytes[i] == '\n' ||
               shown.bytes[i] == '\t');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    read_records(&arena, (const char *)data, size);
    show_hunks(&arena, (const char *)data, size);
    return 0;
}
