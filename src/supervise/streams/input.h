/* The caller's input, lent to the command through a pipe. What it does not read stays unread. */
#pragma once

#include <stddef.h>
#include <sys/stat.h>

#include "supervise/loop.h"

enum input_kind { INPUT_FILE, INPUT_PIPE, INPUT_SOCKET, INPUT_DEVICE, INPUT_AHEAD };

struct input {
    enum input_kind kind;
    int source;          /* borrowed */
    int reader, writer;  /* `reader` is the command's end; `writer` is -1 after the last byte */
    int null;            /* for what is taken from a pipe */
    off_t start, offset; /* in a file: where the caller was, and the next byte to offer */
    size_t offered;      /* bytes in the pipe that are still in the source too */
    bool awaits_source;
    int failure; /* why the command got an early end of file, as an errno value */
    struct pollfd event;
};

#define INPUT_UNUSED ((struct input){.reader = -1, .writer = -1, .null = -1})

/* With `reads_ahead` it is many times as fast, and what the command does not read is lost. */
bool input_open(struct input *input, int source, const struct stat *status, bool reads_ahead,
                struct error *error);

void input_watch(struct input *input, struct loop *loop);
void input_serve(struct input *input);

/* When the command has ended: takes from the source exactly what the command read. */
void input_close(struct input *input);
