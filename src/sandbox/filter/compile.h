/* From the list of system calls to BPF, through libseccomp: at build time, or for unusual rules. */
#pragma once

#include "sandbox/filter/filter.h"

/* `architecture` is libseccomp's token for it, or SCMP_ARCH_NATIVE. */
bool filter_compile(struct arena *arena, const struct filter_request *request,
                    uint32_t architecture, struct sock_fprog *filter, struct error *error);

/* Equal for requests that give the same filter. */
const char *filter_key(struct arena *arena, const struct filter_request *request);

struct precompiled {
    const char *key;
    struct sock_fprog filter;
};

/* Written by precompile/main.c. Ends with an entry whose key is NULL. */
extern const struct precompiled precompiled_filters[];
