/* Taking hostile bytes apart. A read past the end gives zeros and marks the reader as failed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct reader {
    const char *at, *end;
    bool failed;
};

static inline size_t reader_left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static inline void reader_fail(struct reader *reader)
{
    reader->at = reader->end;
    reader->failed = true;
}

/* The next `size` bytes, as a reader of their own. */
static inline struct reader take_bytes(struct reader *reader, uint64_t size)
{
    if (size > reader_left(reader)) {
        reader_fail(reader);
        return *reader;
    }
    reader->at += size;
    return (struct reader){reader->at - size, reader->at};
}

static inline void take_into(struct reader *reader, void *place, size_t size)
{
    struct reader part = take_bytes(reader, size);
    if (part.failed)
        memset(place, 0, size);
    else
        memcpy(place, part.at, size);
}

/* Big-endian, of up to 8 bytes. */
static inline uint64_t take_number(struct reader *reader, size_t size)
{
    struct reader part = take_bytes(reader, size);
    uint64_t number = 0;
    while (part.at < part.end)
        number = number << 8 | (unsigned char)*part.at++;
    return number;
}

/* Text that ends with a NUL. */
static inline const char *take_text(struct reader *reader)
{
    struct reader part = take_bytes(reader, strnlen(reader->at, reader_left(reader)) + 1);
    return part.failed ? "" : part.at;
}
