#include "sandbox/filter/filter.h"

#include <seccomp.h>

#include "base/text.h"

bool filter_select(struct arena *arena, const struct filter_request *request,
                   struct sock_fprog *filter, struct error *error)
{
    const char *key = filter_key(arena, request);
    for (const struct precompiled *ready = precompiled_filters; ready->key; ready++) {
        if (same(ready->key, key)) {
            *filter = ready->filter;
            return true;
        }
    }
    return filter_compile(arena, request, seccomp_arch_native(), filter, error);
}
