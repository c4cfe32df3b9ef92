#include "mcp/framing.h"

#include "spec/units.h"

static void add(struct framer *framer, const char *bytes, size_t size)
{
    outline_add(&framer->outline, bytes, size);
    framer->seen += size;
    if (framer->seen <= framer->limit) {
        framer->line.arena = &framer->arena;
        buffer_add(&framer->line, bytes, size);
    } else {
        arena_free(&framer->arena);
        framer->line = (struct buffer){0};
    }
}

static bool check_limits(struct framer *framer, struct error *error)
{
    if (framer->seen > framer->limit)
        return fail(error, "the message has %zu bytes, and the limit is %s", framer->seen,
                    format_size(&framer->arena, framer->limit));
    if (framer->outline.deepest > MAX_MESSAGE_DEPTH)
        return fail(error, "the message is nested more than %d deep", MAX_MESSAGE_DEPTH);
    if (framer->outline.values > MAX_MESSAGE_VALUES)
        return fail(error, "the message has more than %d values", MAX_MESSAGE_VALUES);
    return true;
}

static void parse(const struct buffer *line, struct frame *frame)
{
    /* With duplicate keys, whoever approved a call may have read another command than runs. */
    json_error_t why = {.text = "a NUL byte"};
    if (!memchr(buffer_text(line), '\0', line->size)) /* jansson overlooks one after a number */
        frame->message =
            json_loadb(line->bytes, line->size,
                       JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    frame->malformed = !frame->message;
    if (frame->malformed)
        fail(&frame->error, "the message is not valid JSON: %s", why.text);
}

static bool end_line(struct framer *framer, struct frame *frame)
{
    bool blank = strspn(buffer_text(&framer->line), " \t\r") == framer->seen;
    if (!blank) {
        *frame = (struct frame){.size = framer->seen};
        if (check_limits(framer, &frame->error))
            parse(&framer->line, frame);
        if (!frame->message)
            frame->id = outline_id(&framer->outline);
    }
    framer_free(framer);
    return !blank;
}

bool framer_next(struct framer *framer, const char **bytes, size_t *size, struct frame *frame)
{
    while (*size) {
        const char *newline = memchr(*bytes, '\n', *size);
        size_t length = newline ? (size_t)(newline - *bytes) : *size;
        add(framer, *bytes, length);
        length += newline != NULL;
        *bytes += length;
        *size -= length;
        if (newline && end_line(framer, frame))
            return true;
    }
    return false;
}

void framer_free(struct framer *framer)
{
    arena_free(&framer->arena);
    *framer = (struct framer){.limit = framer->limit};
}

void frame_free(struct frame *frame)
{
    json_decref(frame->message);
    json_decref(frame->id);
}
