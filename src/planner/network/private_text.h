/* A file that may hold secrets. It is kept out of the heap, of which every fork gets a copy. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct private_text {
    char *bytes; /* with a NUL after them */
    size_t size, mapped;
};

/* A regular file, by a path without links. Says why it failed in errno. */
bool private_text_read(struct private_text *text, const char *path, size_t limit);
void private_text_drop(struct private_text *text);
