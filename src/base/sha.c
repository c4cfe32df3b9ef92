#include "base/sha.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct sha {
    bool is_sha1;
    uint32_t state[8], words[80];
    uint64_t size;
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void compress_sha1(struct sha *sha)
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

static void compress_sha256(struct sha *sha)
{
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2,
    };
    uint32_t *w = sha->words, v[8];
    for (int t = 16; t < 64; t++)
        w[t] = w[t - 16] + (rotate(w[t - 15], 25) ^ rotate(w[t - 15], 14) ^ w[t - 15] >> 3) +
               w[t - 7] + (rotate(w[t - 2], 15) ^ rotate(w[t - 2], 13) ^ w[t - 2] >> 10);

    memcpy(v, sha->state, sizeof v);
    for (int t = 0; t < 64; t++) {
        uint32_t a = v[0], e = v[4];
        uint32_t mixed = v[7] + (rotate(e, 26) ^ rotate(e, 21) ^ rotate(e, 7)) +
                         ((e & v[5]) ^ (~e & v[6])) + constants[t] + w[t];
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[4] += mixed;
        v[0] = mixed + (rotate(a, 30) ^ rotate(a, 19) ^ rotate(a, 10)) +
               ((a & v[2]) ^ (a & v[3]) ^ (v[2] & v[3]));
    }
    for (int i = 0; i < 8; i++)
        sha->state[i] += v[i];
}

static void add_byte(struct sha *sha, unsigned char byte)
{
    uint32_t *word = &sha->words[sha->size % 64 / 4];
    *word = *word << 8 | byte;
    if (++sha->size % 64 == 0)
        (sha->is_sha1 ? compress_sha1 : compress_sha256)(sha);
}

void sha_hash(const void *head, size_t head_size, const void *bytes, size_t size, size_t hash_size,
              unsigned char *hash)
{
    struct sha sha = {true, {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    if (hash_size == SHA256_SIZE)
        sha = (struct sha){false,
                           {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                            0x1f83d9ab, 0x5be0cd19}};
    for (size_t i = 0; i < head_size; i++)
        add_byte(&sha, ((const unsigned char *)head)[i]);
    for (size_t i = 0; i < size; i++)
        add_byte(&sha, ((const unsigned char *)bytes)[i]);

    uint64_t bits = sha.size * 8;
    add_byte(&sha, 0x80);
    while (sha.size % 64 != 56)
        add_byte(&sha, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(&sha, bits >> shift);

    for (size_t i = 0; i < hash_size; i++)
        hash[i] = sha.state[i / 4] >> (24 - i % 4 * 8);
}
