/* A profile either applies, or its error names where it went wrong. */
#include <stdlib.h>

#include "base/text.h"
#include "spec/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_arena arena = {0};
    const char *text = arena_strndup(&arena, (const char *)data, size);
    if (strchr(text, '/') && strcasestr(text, "profile"))
        return 0; /* it could include any file on this machine */

    struct invocation given = {0};
    struct error error;
    if (!profile_apply_text(&given, &arena, "fuzz", text, size, &error) &&
        !starts_with(error.text, "fuzz:") && given.spec.profiles.count <= MAX_PROFILES)
        abort();
    return 0;
}
