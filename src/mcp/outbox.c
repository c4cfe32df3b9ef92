#include "mcp/outbox.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"

struct letter {
    struct letter *next;
    struct arena arena; /* holds the letter itself too */
    struct buffer line;
};

static int add_to_line(const char *bytes, size_t size, void *line)
{
    buffer_add(line, bytes, size);
    return 0;
}

static void drop_first(struct outbox *outbox)
{
    scoped_arena arena = outbox->first->arena;
    outbox->first = outbox->first->next;
    outbox->sent = 0;
}

void outbox_send(struct outbox *outbox, json_t *message)
{
    struct arena arena = {0};
    struct letter *letter = arena_alloc(&arena, sizeof *letter);
    *letter = (struct letter){.arena = arena, .line.arena = &letter->arena};
    outbox->broken |= json_dump_callback(message, add_to_line, &letter->line,
                                         JSON_COMPACT | JSON_REAL_PRECISION(9)) < 0;
    buffer_add_text(&letter->line, "\n");
    json_decref(message);

    *(outbox->first ? &outbox->last->next : &outbox->first) = letter;
    outbox->last = letter;
    outbox->waiting += letter->line.size;
    outbox_flush(outbox);
}

/*
 * O_NONBLOCK would change the stream for everyone who shares it. A pipe or a socket that polls as
 * writable takes PIPE_BUF bytes without waiting.
 */
void outbox_flush(struct outbox *outbox)
{
    while (outbox->first && !outbox->broken &&
           poll(&(struct pollfd){.fd = outbox->fd, .events = POLLOUT}, 1, 0) > 0) {
        const struct buffer *line = &outbox->first->line;
        ssize_t written =
            write(outbox->fd, line->bytes + outbox->sent, MIN(line->size - outbox->sent, PIPE_BUF));
        if (written < 0) {
            outbox->broken = errno != EAGAIN && errno != EINTR;
            break;
        }
        outbox->sent += (size_t)written;
        outbox->waiting -= (size_t)written;
        if (outbox->sent == line->size)
            drop_first(outbox);
    }
    if (outbox->broken)
        outbox_free(outbox);
}

void outbox_free(struct outbox *outbox)
{
    while (outbox->first)
        drop_first(outbox);
    outbox->waiting = 0;
}
