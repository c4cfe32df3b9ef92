/*
 * A packet has each word with a NUL after it, one more NUL, and the bytes. One that a socket would
 * not take goes into a memfd, and the socket carries a single NUL with that as its last descriptor.
 */
#include "base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

enum { MAX_PACKET = 40 * 1024 };

struct message message_new(struct arena *arena, const char *verb)
{
    struct message message = {arena};
    *list_push(arena, &message.words) = verb;
    return message;
}

bool message_is(const struct message *message, const char *verb)
{
    return message->words.count && same(message->words.items[0], verb);
}

void message_add(struct message *message, const char *key, const char *value)
{
    if (value)
        *list_push(message->arena, &message->words) =
            arena_printf(message->arena, "%s=%s", key, value);
}

void message_add_number(struct message *message, const char *key, uint64_t number)
{
    if (number)
        message_add(message, key, arena_printf(message->arena, "%" PRIu64, number));
}

void message_add_list(struct message *message, const char *key, const string_list *values)
{
    each (value, values)
        message_add(message, key, *value);
}

void message_add_fd(struct message *message, int fd)
{
    if (fd >= 0 && message->fd_count < MAX_MESSAGE_FDS)
        message->fds[message->fd_count++] = fd;
}

static const char *value_of(const char *word, const char *key)
{
    size_t size = strlen(key);
    return strncmp(word, key, size) == 0 && word[size] == '=' ? word + size + 1 : NULL;
}

const char *message_get(const struct message *message, const char *key)
{
    each (word, &message->words)
        if (value_of(*word, key))
            return value_of(*word, key);
    return NULL;
}

uint64_t message_number(const struct message *message, const char *key)
{
    uint64_t number = 0;
    text_to_number(message_get(message, key) ?: "", UINT64_MAX, &number);
    return number;
}

string_list message_list(const struct message *message, const char *key)
{
    string_list values = {0};
    each (word, &message->words)
        if (value_of(*word, key))
            *list_push(message->arena, &values) = value_of(*word, key);
    return values;
}

void message_flatten(const struct message *message, struct buffer *packet)
{
    each (word, &message->words)
        buffer_add(packet, *word, strlen(*word) + 1);
    buffer_add(packet, "", 1);
    buffer_add(packet, message->bytes, message->size);
}

bool message_send(int socket, const struct message *message)
{
    scoped_arena scratch = {0};
    struct buffer packet = {.arena = &scratch};
    message_flatten(message, &packet);
    if (packet.size <= MAX_PACKET)
        return send_with_fds(socket, packet.bytes, packet.size, message->fds, message->fd_count);

    struct message copy = *message;
    scoped_fd file = memfd_create("hutch-message", MFD_CLOEXEC);
    copy.fds[copy.fd_count++] = file;
    errno = E2BIG;
    return file >= 0 && packet.size <= MAX_MESSAGE_BYTES &&
           write_all(file, packet.bytes, packet.size) &&
           send_with_fds(socket, "", 1, copy.fds, copy.fd_count);
}

bool message_parse(struct message *message, const char *packet, size_t size)
{
    const char *end = packet + size;
    for (const char *nul; (nul = memchr(packet, '\0', (size_t)(end - packet))); packet = nul + 1) {
        if (nul == packet) {
            message->bytes = nul + 1;
            message->size = (size_t)(end - message->bytes);
            return message->words.count;
        }
        *list_push(message->arena, &message->words) = packet;
    }
    return false;
}

/* Only a file in memory has seals, and reading any other might wait. */
static const char *read_large(struct message *message, size_t *size)
{
    scoped_fd file = message->fd_count ? message->fds[--message->fd_count] : -1;
    return fcntl(file, F_GET_SEALS) >= 0 && lseek(file, 0, SEEK_SET) == 0
               ? read_all(message->arena, file, MAX_MESSAGE_BYTES, size)
               : NULL;
}

bool message_receive(int socket, struct message *message)
{
    char bytes[MAX_PACKET];
    *message = (struct message){message->arena, .fd_count = COUNT(message->fds)};
    ssize_t got =
        receive_with_fds(socket, bytes, sizeof bytes, message->fds, &message->fd_count, 0);
    if (got < 0)
        return false;

    size_t size = (size_t)got;
    const char *packet =
        size == 1 ? read_large(message, &size) : arena_strndup(message->arena, bytes, size);
    if (packet && message->fd_count <= MAX_MESSAGE_FDS && message_parse(message, packet, size))
        return true;
    message_close_fds(message);
    errno = got ? EBADMSG : EPIPE;
    return false;
}

void message_close_fds(struct message *message)
{
    while (message->fd_count)
        fd_close(&message->fds[--message->fd_count]);
}
