/* SHA-1 and SHA-256, from FIPS 180-4, so that hutch needs no cryptographic library for them. */
#pragma once

#include <stddef.h>

enum { SHA1_SIZE = 20, SHA256_SIZE = 32, SHA_BLOCK_SIZE = 64 };

/* Of `head` and then `bytes`. `hash_size` says which of the two. */
void sha_hash(const void *head, size_t head_size, const void *bytes, size_t size, size_t hash_size,
              unsigned char *hash);
