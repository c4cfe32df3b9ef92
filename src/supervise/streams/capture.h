/* The head and the tail of a stream, in memory that does not grow with it. */
#pragma once

#include "spec/result.h"
#include "spec/spec.h"

/* Starts as `{.arena = arena, .limit = capture_limit(spec)}`. */
struct capture {
    struct arena *arena;
    size_t limit;
    char *bytes; /* the head, and then a ring for the tail */
    uint64_t total;
};

/* --max-output, or 1M without it. */
size_t capture_limit(const struct spec *spec);

void capture_add(struct capture *capture, const char *bytes, size_t size);

/* How many of `bytes` are final already: capture_finish will start with the same ones. */
size_t capture_settled(const struct capture *capture);

/* Cuts between characters, and puts in a marker that counts what is left out. */
struct captured capture_finish(const struct capture *capture);
