/* Files of settings as people type, paste and save them. */
#pragma once

#include "spec/invocation.h"

enum { MAX_TYPED_SIZE = 1 << 20 };

/* The length of the space at `text`, or 0. A no-break space from a web page is one too. */
size_t space_length(const char *text);
const char *skip_spaces(const char *text);

/* Cuts them off both ends, in place. */
char *trim_spaces(char *text);

/* A copy with no byte order mark, whose lines all end in "\n"; or NULL if this is not text. */
char *typed_text(struct arena *arena, const char *label, const char *bytes, size_t size,
                 struct error *error);

/* The same for an open file. A pipe can be read only once, so the invocation keeps the text. */
char *typed_file(struct invocation *invocation, struct arena *arena, int fd, const char *path,
                 struct error *error);
