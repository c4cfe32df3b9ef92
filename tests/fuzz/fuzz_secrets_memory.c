/* A damaged record of an earlier search points nowhere outside itself. */
#include <assert.h>

#include "workspace/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    const char *start = (const char *)data, *end = start + size;
    struct memory memory = memory_parse(&arena, start, size);
    each (path, &memory.known)
        assert(*path >= start && *path + strlen(*path) < end);
    each (tree, &memory.trees)
        each (folder, &tree->folders)
            assert((*folder)->text >= start && (*folder)->text + (*folder)->size <= end);
    each (index, &memory.indexes)
        each (entry, &index->entries)
            assert(entry->path >= start && entry->path + strlen(entry->path) < end);
    return 0;
}
