/* pip.conf, .npmrc and .netrc: every part of an entry lies within the file. */
#include <assert.h>

#include "planner/network/clients.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool lies_in(struct span part, struct span whole)
{
    return !part.size || (part.bytes >= whole.bytes && part.size <= whole.size &&
                          part.bytes + part.size <= whole.bytes + whole.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    struct span text = {(const char *)data, size};
    struct config config = {0};
    config_parse(&config, &arena, DIALECT_PIP, text, "pip.conf");
    config_parse(&config, &arena, DIALECT_NPM, text, ".npmrc");
    config_parse(&config, &arena, DIALECT_FLAT, text, "uv.toml");
    config_parse(&config, &arena, DIALECT_NETRC, text, ".netrc");
    each (entry, &config.entries)
        assert(lies_in(entry->section, text) && lies_in(entry->key, text) &&
               lies_in(entry->value, text));
    return 0;
}
