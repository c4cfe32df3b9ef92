/*
 * The outline of a JSON message, taken in constant memory as it streams by. It bounds what the
 * parser is given, and it finds the id of a message that cannot be parsed: without one the client
 * cannot tell which request failed, and waits for ever.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { MAX_ID_SIZE = 1024 };

/* The zero value is the start of a message. */
struct outline {
    size_t depth, deepest;
    size_t values; /* roughly: one for each comma and each opening bracket */
    bool in_string, escaped;

    /* The member of the outermost object that is passing, or the id once that has passed. */
    char member[sizeof "\"id\":" + MAX_ID_SIZE];
    size_t member_size;
    bool has_id;
};

void outline_add(struct outline *outline, const char *bytes, size_t size);

/* A new reference to the value of the message's "id", or NULL. */
json_t *outline_id(const struct outline *outline);
