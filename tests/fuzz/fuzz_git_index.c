/* No index leads out of its work tree, and every entry that it has can be found. */
#include <assert.h>

#include "base/text.h"
#include "workspace/git/formats/index.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The last argument, which has the shared file of the split index among the seeds. */
static const char *seeds;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    seeds = (*argv)[*argc - 1];
    return 0;
}

static void check(const uint8_t *data, size_t size, size_t hash_size)
{
    scoped_arena arena = {0};
    struct index index = {.hash_size = hash_size};
    index_parse(&index, &arena, (const char *)data, size, seeds);
    each (entry, &index.entries) {
        const char *framed = arena_printf(&arena, "/%s/", entry->path);
        assert(entry->path[0] != '/' && !strstr(framed, "/../"));
        assert(same(index_find(&index.entries, entry->path)->path, entry->path));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(data, size, SHA1_SIZE);
    check(data, size, SHA256_SIZE);
    return 0;
}
