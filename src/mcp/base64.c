#include "mcp/base64.h"

const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += 3) {
        unsigned bits = 0;
        char digits[] = "====";
        for (size_t j = 0; j < 3; j++)
            bits = bits << 8 | (i + j < size ? (unsigned char)bytes[i + j] : 0);
        for (size_t j = 0; j < 4 && i + j <= size; j++)
            digits[j] = base64_digits[bits >> (18 - 6 * j) & 63];
        buffer_add(out, digits, 4);
    }
}

void base64_decode(struct buffer *out, const char *digits, size_t count)
{
    unsigned bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits = bits << 6 | (unsigned)(strchr(base64_digits, digits[i]) - base64_digits);
        if (i % 4)
            buffer_add(out, &(char){(char)(bits >> (6 - 2 * (i % 4)))}, 1);
    }
}
