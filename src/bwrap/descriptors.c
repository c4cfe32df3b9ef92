/* The descriptors that flags name. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/text.h"
#include "bwrap/line.h"

/* What came through exec cannot be close-on-exec, so that flag marks what is claimed, or ours. */
static bool is_inherited(int fd)
{
    return fcntl(fd, F_GETFD) == 0;
}

int descriptor_claim(const char *word, const char *what, struct error *error)
{
    uint64_t fd;
    if (!text_to_number(word, INT_MAX, &fd))
        fail(error, "Invalid fd: %s", word);
    else if (!is_inherited((int)fd) || fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
        fail(error, "Can't %s: %s", what, strerror(EBADF));
    else
        return (int)fd;
    return -1;
}

const char *descriptor_read(struct arena *arena, const char *word, const char *what, size_t *size,
                            struct error *error)
{
    int fd = descriptor_claim(word, arena_printf(arena, "read %s", what), error);
    const char *data = fd < 0 ? NULL : read_all(arena, fd, MAX_DATA, size);
    if (fd >= 0 && !data && errno == EFBIG)
        fail(error, "Can't read %s: there is more than %dM of it", what, MAX_DATA >> 20);
    else if (fd >= 0 && !data)
        fail(error, "Can't read %s: %s", what, strerror(errno));
    return data;
}

void descriptors_let_go(struct arena *arena)
{
    string_list names = {0};
    list_directory(arena, AT_FDCWD, "/proc/self/fd", &names);
    each (name, &names) {
        uint64_t fd;
        if (text_to_number(*name, INT_MAX, &fd) && fd > STDERR_FILENO && is_inherited((int)fd))
            close((int)fd);
    }
}
