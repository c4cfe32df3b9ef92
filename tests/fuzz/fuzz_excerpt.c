/* Whatever a settings file holds, its excerpt has no token in it and is its own excerpt. */
#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"
#include "planner/toolchains/toolchains.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    scoped_arena arena = {0};
    string_list tables = text_split(&arena, "source registries", " ");
    const char *once =
        toml_excerpt(&arena, arena_strndup(&arena, (const char *)bytes, size), &tables);
    if (strcasestr(once, "token") ||
        !same(once, toml_excerpt(&arena, arena_strdup(&arena, once), &tables)))
        abort();
    return 0;
}
