/*
 * A message between two of hutch's processes, on a SOCK_SEQPACKET socket: words such as "cwd=/tmp",
 * then any bytes, and descriptors. A reader passes over the words that it does not know.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"

/* A message can hold as many arguments as the kernel lets a program have. */
enum { MAX_MESSAGE_BYTES = 16 << 20, MAX_MESSAGE_FDS = 8 };

/* Starts as `{arena}`. */
struct message {
    struct arena *arena;
    string_list words; /* the first says what the message is */
    const char *bytes;
    size_t size;
    int fds[MAX_MESSAGE_FDS + 1];
    size_t fd_count;
};

struct message message_new(struct arena *arena, const char *verb);
bool message_is(const struct message *message, const char *verb);

/* A NULL value and a zero number are left out. */
void message_add(struct message *message, const char *key, const char *value);
void message_add_number(struct message *message, const char *key, uint64_t number);
void message_add_list(struct message *message, const char *key, const string_list *values);
void message_add_fd(struct message *message, int fd);

/* What is absent, or is no number, gives NULL or 0. */
const char *message_get(const struct message *message, const char *key);
uint64_t message_number(const struct message *message, const char *key);
string_list message_list(const struct message *message, const char *key);

/* These two say why they failed in errno alone. */

/* The descriptors stay the caller's. */
bool message_send(int socket, const struct message *message);

/* The end of the stream is EPIPE. The descriptors become the caller's. */
bool message_receive(int socket, struct message *message);

void message_close_fds(struct message *message);

/* Appends the words and bytes, as message_parse takes them. */
struct buffer;
void message_flatten(const struct message *message, struct buffer *packet);

/* Takes the words and bytes from `packet`, which stays in use. False if it is malformed. */
bool message_parse(struct message *message, const char *packet, size_t size);
