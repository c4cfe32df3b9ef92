#include "mcp/outbox.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct reply {
    struct reply *next;
    char *line; /* from malloc, with a newline in place of its NUL */
    size_t size;
};

static void drop_first(struct outbox *outbox)
{
    struct reply *first = outbox->first;
    outbox->first = first->next;
    outbox->sent = 0;
    free(first->line);
    free(first);
}

void outbox_send(struct outbox *outbox, json_t *message)
{
    struct reply *reply = malloc(sizeof *reply);
    char *line = reply ? json_dumps(message, JSON_COMPACT | JSON_REAL_PRECISION(9)) : NULL;
    json_decref(message);
    if (!line) {
        free(reply);
        outbox->broken = true;
        return;
    }
    *reply = (struct reply){.line = line, .size = strlen(line) + 1};
    line[reply->size - 1] = '\n';

    *(outbox->first ? &outbox->last->next : &outbox->first) = reply;
    outbox->last = reply;
    outbox->waiting += reply->size;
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
        const struct reply *reply = outbox->first;
        ssize_t written = write(outbox->fd, reply->line + outbox->sent,
                                MIN(reply->size - outbox->sent, PIPE_BUF));
        if (written < 0) {
            outbox->broken = errno != EAGAIN && errno != EINTR;
            break;
        }
        outbox->sent += (size_t)written;
        outbox->waiting -= (size_t)written;
        if (outbox->sent == reply->size)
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
