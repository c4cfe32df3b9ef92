#include "supervise/streams/capture.h"

#include <inttypes.h>

#include "base/minmax.h"
#include "base/text.h"
#include "spec/units.h"

enum { LONGEST_CHARACTER = 4 };

size_t capture_limit(const struct spec *spec)
{
    return spec->max_output ? MIN(spec->max_output, GIB) : MIB;
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
    size_t head = capture->limit / 2, ring = capture->limit - head;
    if (size && !capture->bytes)
        capture->bytes = arena_alloc(capture->arena, capture->limit);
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
size_t capture_settled(const struct capture *capture)
{
    size_t head = MIN(capture->total, capture->limit / 2);
    for (size_t back = 1; back < LONGEST_CHARACTER && back <= head; back++) {
        unsigned char byte = (unsigned char)capture->bytes[head - back];
        size_t length = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        if (!continues_character((char)byte))
            return length > back ? head - back : head;
    }
    return head;
}

struct captured capture_finish(const struct capture *capture)
{
    if (capture->total <= capture->limit)
        return (struct captured){capture->bytes, capture->total, capture->total, false};

    size_t head = capture_settled(capture), start = capture->limit / 2;
    size_t ring = capture->limit - start, oldest = (capture->total - start) % ring, size = ring;
    const char *tail = capture->bytes + start;
    for (int i = 1; i < LONGEST_CHARACTER && size && continues_character(tail[oldest]); i++, size--)
        oldest = (oldest + 1) % ring;

    struct buffer kept = {capture->arena};
    size_t first_part = MIN(size, ring - oldest);
    buffer_add(&kept, capture->bytes, head);
    buffer_printf(&kept, "\n[... %" PRIu64 " bytes left out ...]\n", capture->total - head - size);
    buffer_add(&kept, tail + oldest, first_part);
    buffer_add(&kept, tail, size - first_part);
    return (struct captured){kept.bytes, kept.size, capture->total, true};
}
