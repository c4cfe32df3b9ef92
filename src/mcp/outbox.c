#include "mcp/outbox.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/minmax.h"

static int add_bytes(const char *bytes, size_t size, void *lines)
{
    buffer_add(lines, bytes, size);
    return 0;
}

/* Gives all the replies if this was the last, unless there are none. */
static json_t *gather(struct batch *batch, json_t *reply)
{
    json_t *replies = batch->replies;
    if (reply)
        json_array_append_new(replies, reply);
    if (--batch->awaited)
        return NULL;
    arena_free_with_owner(batch->arena);
    if (json_array_size(replies))
        return replies;
    json_decref(replies);
    return NULL;
}

void outbox_send(struct outbox *outbox, struct batch *batch, json_t *message)
{
    if (!(message = batch ? gather(batch, message) : message))
        return;
    outbox->lines.arena = &outbox->arena;
    outbox->broken |= json_dump_callback(message, add_bytes, &outbox->lines,
                                         JSON_COMPACT | JSON_REAL_PRECISION(9)) < 0;
    json_decref(message);
    buffer_add_text(&outbox->lines, "\n");
    outbox_flush(outbox);
}

void outbox_say(struct outbox *outbox, const char *words)
{
    outbox->lines.arena = &outbox->arena;
    if (outbox->lines.size < 1 << 20)
        buffer_printf(&outbox->lines, "hutch: %s\n", text_escape(&outbox->arena, words));
    outbox_flush(outbox);
}

/*
 * O_NONBLOCK would change the stream for everyone who shares it. A pipe or a socket that polls as
 * writable takes PIPE_BUF bytes without waiting.
 */
void outbox_flush(struct outbox *outbox)
{
    const struct buffer *lines = &outbox->lines;
    while (outbox->sent < lines->size && !outbox->broken) {
        if (poll(&(struct pollfd){outbox->fd, POLLOUT}, 1, 0) <= 0)
            return;
        ssize_t written = write(outbox->fd, lines->bytes + outbox->sent,
                                MIN(lines->size - outbox->sent, PIPE_BUF));
        if (written < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        outbox->broken = written < 0;
        outbox->sent += (size_t)MAX(written, 0);
    }
    arena_free(&outbox->arena);
    *outbox = (struct outbox){outbox->fd, .broken = outbox->broken};
}
