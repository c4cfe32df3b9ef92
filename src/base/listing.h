/* The entries of a folder with their types, in four system calls and with no allocation. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/types.h>

struct listing {
    int fd;
    bool failed; /* errno says why */
    ssize_t size, at;
    _Alignas(struct dirent64) char entries[8 * 1024];
};

#define scoped_listing __attribute__((cleanup(listing_close))) struct listing

/* Follows no link. A folder that can be listed but not entered is EACCES too. */
bool listing_open(struct listing *listing, int dir, const char *path);

/* Never "." or "..", and never DT_UNKNOWN. NULL at the end. */
const struct dirent64 *listing_next(struct listing *listing);

void listing_close(struct listing *listing);
