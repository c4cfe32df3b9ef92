#include "planner/network/private_text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"

bool private_text_read(struct private_text *text, const char *path, size_t limit)
{
    scoped_fd fd = open_direct(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    if (!S_ISREG(status.st_mode) || (size_t)status.st_size > limit) {
        errno = S_ISREG(status.st_mode) ? EFBIG : EINVAL;
        return false;
    }

    text->mapped = (size_t)status.st_size + 1;
    text->bytes =
        mmap(NULL, text->mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (text->bytes == MAP_FAILED)
        return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, text->bytes, text->mapped - 1));
    if (got < 0)
        private_text_drop(text);
    text->size = (size_t)got;
    return got >= 0;
}

void private_text_drop(struct private_text *text)
{
    munmap(text->bytes, text->mapped);
    text->bytes = NULL;
}
