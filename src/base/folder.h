/* Reading a folder's entries with their types, in four system calls and with no allocation. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct folder {
    int fd;
    bool failed; /* errno says why */
    ssize_t size, at;
    _Alignas(struct dirent64) char entries[PATH_MAX];
};

#define scoped_folder __attribute__((cleanup(folder_close))) struct folder

/* Follows no link. A folder that can be listed but not entered is EACCES too. */
bool folder_open(struct folder *folder, int dir, const char *path);

/* Reads from a descriptor, and becomes its owner. A negative one counts as a failure. */
bool folder_take(struct folder *folder, int fd);

/* Never "." or "..", and never DT_UNKNOWN. NULL at the end, and after a failure. */
const struct dirent64 *folder_next(struct folder *folder);

void folder_close(struct folder *folder);
