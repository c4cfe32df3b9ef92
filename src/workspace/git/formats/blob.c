/* SHA-1, from FIPS 180-4. It is here so that hutch needs no cryptographic library for one hash. */
#include "workspace/git/formats/index.h"

#include <stdio.h>
#include <string.h>

struct sha1 {
    uint32_t state[5], words[80];
    uint64_t size;
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void compress(struct sha1 *sha)
{
    uint32_t *w = sha->words, *state = sha->state;
    for (int t = 16; t < 80; t++)
        w[t] = rotate(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);

    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (int t = 0; t < 80; t++) {
        uint32_t mixed = t < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : t < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : t < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        mixed += rotate(a, 5) + e + w[t];
        e = d, d = c, c = rotate(b, 30), b = a, a = mixed;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void add_byte(struct sha1 *sha, unsigned char byte)
{
    uint32_t *word = &sha->words[sha->size % 64 / 4];
    *word = *word << 8 | byte;
    if (++sha->size % 64 == 0)
        compress(sha);
}

void blob_hash(const char *bytes, size_t size, unsigned char hash[SHA1_SIZE])
{
    struct sha1 sha = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    char header[32];
    snprintf(header, sizeof header, "blob %zu", size);
    for (size_t i = 0; i <= strlen(header); i++)
        add_byte(&sha, header[i]);
    for (size_t i = 0; i < size; i++)
        add_byte(&sha, bytes[i]);

    uint64_t bits = sha.size * 8;
    add_byte(&sha, 0x80);
    while (sha.size % 64 != 56)
        add_byte(&sha, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(&sha, bits >> shift);

    for (int i = 0; i < SHA1_SIZE; i++)
        hash[i] = sha.state[i / 4] >> (24 - i % 4 * 8);
}
