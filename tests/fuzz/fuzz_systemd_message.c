#include <stdlib.h>

#include "limits/cgroup2/dbus.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    if (size < MESSAGE_HEAD_SIZE || message_size(bytes) > size)
        return 0;

    /* A copy of the exact size, so that the sanitizer sees a read past the message's end. */
    size = message_size(bytes);
    char *message = memcpy(malloc(size), bytes, size);
    scoped_arena arena = {0};
    const char *refusal = message_refusal(&arena, message);
    if (message_ends_job(message, "hutch-1-1.scope") && refusal)
        abort();
    free(message);
    return 0;
}
