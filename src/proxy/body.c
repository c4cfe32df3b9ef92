#include "proxy/body.h"

#include "base/minmax.h"
#include "proxy/span.h"

/* Lines end in CRLF and nothing else: a server that split them otherwise would see another end. */
static enum body_state end_line(struct body *body, char byte, enum body_state next)
{
    body->next = next;
    return byte == '\r' ? BODY_LINE_FEED : BODY_MALFORMED;
}

static enum body_state end_size_line(struct body *body, char byte)
{
    return end_line(body, byte, body->left ? BODY_CHUNK_DATA : BODY_TRAILER_START);
}

static enum body_state add_digit(struct body *body, char byte)
{
    int digit = hex_value(byte);
    if (digit < 0 || body->left >> 56)
        return BODY_MALFORMED;
    body->left = body->left << 4 | (uint64_t)digit;
    return BODY_CHUNK_SIZE;
}

static bool is_text(char byte)
{
    return (unsigned char)byte >= ' ' || byte == '\t';
}

static enum body_state after_framing(struct body *body, char byte)
{
    switch (body->state) {
    case BODY_CHUNK_START:
        return add_digit(body, byte);
    case BODY_CHUNK_SIZE:
        if (byte == ';')
            return BODY_CHUNK_EXTENSION;
        return byte == '\r' ? end_size_line(body, byte) : add_digit(body, byte);
    case BODY_CHUNK_EXTENSION:
        return is_text(byte) ? BODY_CHUNK_EXTENSION : end_size_line(body, byte);
    case BODY_CHUNK_END:
        return end_line(body, byte, BODY_CHUNK_START);
    case BODY_TRAILER_START:
        return is_text(byte) ? BODY_TRAILER : end_line(body, byte, BODY_ENDED);
    case BODY_TRAILER:
        return is_text(byte) ? BODY_TRAILER : end_line(body, byte, BODY_TRAILER_START);
    case BODY_LINE_FEED:
        return byte == '\n' ? body->next : BODY_MALFORMED;
    case BODY_ENDED:
    case BODY_COUNTED:
    case BODY_CHUNK_DATA:
    case BODY_MALFORMED:
        break;
    }
    return BODY_MALFORMED;
}

ssize_t body_take(struct body *body, const char *bytes, size_t size)
{
    size_t taken = 0;
    while (taken < size && body->state != BODY_ENDED && body->state != BODY_MALFORMED) {
        if (body->state == BODY_COUNTED || body->state == BODY_CHUNK_DATA) {
            size_t data = MIN(body->left, size - taken);
            taken += data;
            body->left -= data;
            if (body->left == 0)
                body->state = body->state == BODY_COUNTED ? BODY_ENDED : BODY_CHUNK_END;
        } else {
            body->state = after_framing(body, bytes[taken++]);
        }
    }
    return body->state == BODY_MALFORMED ? -1 : (ssize_t)taken;
}
