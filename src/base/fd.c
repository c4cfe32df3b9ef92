#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fd_close_others(int first, const int *kept, size_t count)
{
    for (;;) {
        int next = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (kept[i] >= first && kept[i] < next)
                next = kept[i];
        if (next > first && close_range((unsigned)first, (unsigned)next - 1, 0) < 0)
            return false;
        if (next == INT_MAX)
            return true;
        first = next + 1;
    }
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

char *read_all(struct arena *arena, int fd, size_t limit, size_t *size)
{
    struct buffer all = {.arena = arena};
    for (;;) {
        char chunk[16 * 1024];
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0)
            return NULL;
        if (all.size + (size_t)got > limit) {
            errno = EFBIG;
            return NULL;
        }
        buffer_add(&all, chunk, (size_t)got);
        if (got == 0)
            break;
    }
    if (size)
        *size = all.size;
    return all.bytes;
}

char *read_file(struct arena *arena, int dir, const char *path, size_t limit, size_t *size)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return NULL;
    }
    return read_all(arena, fd, limit, size);
}

bool read_setting(int dir, const char *path, char *text, size_t size)
{
    scoped_fd fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);
    text[got < 0 ? 0 : got] = '\0';
    return got >= 0;
}

bool write_setting(int dir, const char *path, const char *text)
{
    scoped_fd fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, text, strlen(text));
}

union fd_space {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

bool send_with_fds(int socket, const void *bytes, size_t size, const int *fds, size_t count)
{
    if (count > MAX_PASSED_FDS) {
        errno = EMFILE;
        return false;
    }
    union fd_space space = {0};
    struct iovec data = {.iov_base = (void *)bytes, .iov_len = size};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (count) {
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
        space.alignment.cmsg_level = SOL_SOCKET;
        space.alignment.cmsg_type = SCM_RIGHTS;
        space.alignment.cmsg_len = CMSG_LEN(count * sizeof *fds);
        memcpy(space.bytes + CMSG_LEN(0), fds, count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

ssize_t receive_with_fds(int socket, void *bytes, size_t size, int *fds, size_t *count, int flags)
{
    union fd_space space;
    struct iovec data = {.iov_base = bytes, .iov_len = size};
    struct msghdr message = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &space,
        .msg_controllen = CMSG_LEN(*count * sizeof *fds),
    };
    *count = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -1;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        *count = (header->cmsg_len - CMSG_LEN(0)) / sizeof *fds;
        memcpy(fds, CMSG_DATA(header), *count * sizeof *fds);
    }
    if (message.msg_flags & (MSG_CTRUNC | MSG_TRUNC)) {
        while (*count)
            fd_close(&fds[--*count]);
        errno = message.msg_flags & MSG_CTRUNC ? EMFILE : EMSGSIZE;
        return -1;
    }
    return got;
}
