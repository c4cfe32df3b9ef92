#include "proxy/encoding.h"

static const char alphabet[] = BASE64;

struct span decode_percent(struct span text, char *out)
{
    size_t size = 0;
    while (text.size) {
        char byte = *span_take(&text, 1).bytes;
        int high = byte == '%' && text.size >= 2 ? hex_value(text.bytes[0]) : -1;
        int low = high < 0 ? -1 : hex_value(text.bytes[1]);
        if (low >= 0) {
            byte = (char)(high << 4 | low);
            span_take(&text, 2);
        }
        out[size++] = byte;
    }
    return (struct span){out, size};
}

struct span decode_base64(struct span text, char *out)
{
    unsigned char places[256] = {0}; /* in the alphabet, counted from 1 */
    for (size_t i = 0; alphabet[i]; i++)
        places[(unsigned char)alphabet[i]] = (unsigned char)(i + 1);
    while (text.size && text.bytes[text.size - 1] == '=')
        text.size--;

    size_t size = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned place = places[(unsigned char)text.bytes[i]];
        if (!place || text.size % 4 == 1)
            return (struct span){0};
        bits = bits << 6 | (place - 1);
        if (i % 4)
            out[size++] = (char)(bits >> (6 - 2 * (i % 4)));
    }
    return (struct span){out, size};
}

const char *encode_base64(struct arena *arena, struct span bytes)
{
    struct buffer out = {.arena = arena};
    for (size_t at = 0; at < bytes.size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < bytes.size ? (unsigned char)bytes.bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            buffer_add(&out, at + i <= bytes.size ? &alphabet[group >> (18 - 6 * i) & 63] : "=", 1);
    }
    return buffer_text(&out);
}
