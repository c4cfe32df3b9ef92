#include <stdio.h>

#include "workspace/git/formats/index.h"

void blob_hash(const char *bytes, size_t size, size_t hash_size, unsigned char *hash)
{
    char header[32];
    int length = snprintf(header, sizeof header, "blob %zu", size);
    sha_hash(header, (size_t)length + 1, bytes, size, hash_size, hash);
}
