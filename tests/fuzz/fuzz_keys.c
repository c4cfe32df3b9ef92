/* A grant reads back as it is written, a stand-in is fit for a header, and so is a decoded key. */
#include <assert.h>

#include "base/minmax.h"
#include "proxy/encoding.h"
#include "proxy/keys/grant.h"
#include "proxy/keys/value.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_value(struct arena *arena, const char *text, enum key_encoding encoding)
{
    scoped_value value;
    struct error error;
    struct key_plan key = {"KEY", .from = "KEY", .encoding = encoding};
    char *env[] = {arena_printf(arena, "KEY=%s", text), NULL};
    if (!key_value_read(&value, &key, env, -1, &error))
        return;
    assert(!memchr(value.span.bytes, '\n', value.span.size));
    struct span stand_in = span_of(key_stand_in(arena, key.name, value.span));
    assert(stand_in.size == MAX(value.span.size, MIN_DISTINCT_SIZE));
    assert(span_only(stand_in, SMALL_LETTERS DIGITS "-_:"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    const char *text = arena_strndup(&arena, (const char *)data, size);
    struct grant grant, again;
    struct error error;
    if (grant_parse(&grant, &arena, text, &error)) {
        const char *written = grant_text(&arena, &grant);
        assert(!strchr(written, '\n') && grant_parse(&again, &arena, written, &error));
        assert(same(written, grant_text(&arena, &again)));
    }
    for (enum key_encoding encoding = 0; encoding <= KEY_IN_BASE64; encoding++)
        check_value(&arena, text, encoding);

    struct span code = span_of(encode_base64(&arena, (struct span){(const char *)data, size}));
    struct span bytes = decode_base64(code, arena_alloc(&arena, code.size + 1));
    assert(bytes.size == size && (!size || memcmp(bytes.bytes, data, size) == 0));
    return 0;
}
