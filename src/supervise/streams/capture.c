#include "supervise/streams/capture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "spec/units.h"

enum { MARKER_ROOM = 64, LONGEST_CHARACTER = 4 };

size_t capture_limit(const struct spec *spec)
{
    return spec->max_output ? MIN(spec->max_output, GIB) : MIB;
}

static size_t head_size(const struct capture *capture)
{
    return capture->limit / 2;
}

static size_t ring_size(const struct capture *capture)
{
    return capture->limit - head_size(capture);
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
    size_t head = head_size(capture), ring = ring_size(capture);
    if (size && !capture->bytes)
        capture->bytes = arena_alloc(capture->arena, capture->limit + MARKER_ROOM);
    while (size) {
        if (capture->total >= head && size > ring) {
            capture->total += size - ring;
            bytes += size - ring;
            size = ring;
        }
        size_t at = capture->total < head ? capture->total : head + (capture->total - head) % ring;
        size_t taken = MIN(size, capture->limit - at);
        memcpy(capture->bytes + at, bytes, taken);
        capture->total += taken;
        bytes += taken;
        size -= taken;
    }
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* The head, less a character that it holds only the start of. */
static size_t whole_head(const struct capture *capture)
{
    size_t head = MIN(capture->total, head_size(capture));
    for (size_t back = 1; back < LONGEST_CHARACTER && back <= head; back++) {
        unsigned char byte = (unsigned char)capture->bytes[head - back];
        size_t length = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        if (!continues_character((char)byte))
            return length > back ? head - back : head;
    }
    return head;
}

size_t capture_settled(const struct capture *capture)
{
    return whole_head(capture);
}

static void reverse(char *start, char *end)
{
    for (; end - start > 1; start++) {
        char byte = *start;
        *start = *--end;
        *end = byte;
    }
}

struct captured capture_finish(struct capture *capture)
{
    if (capture->total <= capture->limit)
        return (struct captured){capture->bytes, capture->total, capture->total, false};

    char *tail = capture->bytes + head_size(capture), *end = capture->bytes + capture->limit;
    char *oldest = tail + (capture->total - head_size(capture)) % ring_size(capture);
    reverse(tail, oldest);
    reverse(oldest, end);
    reverse(tail, end);
    for (int i = 1; i < LONGEST_CHARACTER && tail < end && continues_character(*tail); i++)
        tail++;

    size_t head = whole_head(capture), tail_size = (size_t)(end - tail);
    char marker[MARKER_ROOM];
    size_t marker_size =
        (size_t)snprintf(marker, sizeof marker, "\n[... %" PRIu64 " bytes left out ...]\n",
                         capture->total - head - tail_size);
    memmove(capture->bytes + head + marker_size, tail, tail_size);
    memcpy(capture->bytes + head, marker, marker_size);
    return (struct captured){capture->bytes, head + marker_size + tail_size, capture->total, true};
}
