/*
 * A file is read at an offset of our own, and the caller's is set at the end. A pipe or socket is
 * peeked at, a page at a time, and the page is taken only when the command has read its copy.
 */
#include "supervise/streams/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"

enum { WIDE_PIPE = 1 << 20 };

bool input_open(struct input *input, int source, const struct stat *status, bool reads_ahead,
                struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "make a pipe for the input");
    *input = (struct input){.source = source, .reader = ends[0], .writer = ends[1], .null = -1};

    bool is_stream = S_ISFIFO(status->st_mode) || S_ISSOCK(status->st_mode);
    /* A file with no blocks may be one of /proc's, which cannot be spliced. */
    if (reads_ahead && (is_stream || (S_ISREG(status->st_mode) && status->st_blocks)))
        input->kind = INPUT_AHEAD;
    else if (is_stream)
        input->kind = S_ISFIFO(status->st_mode) ? INPUT_PIPE : INPUT_SOCKET;
    else if (S_ISCHR(status->st_mode) || (input->offset = lseek(source, 0, SEEK_CUR)) < 0)
        input->kind = INPUT_DEVICE;
    input->start = input->offset;
    input->awaits_source = input->kind != INPUT_FILE;

    if (input->kind == INPUT_PIPE && (input->null = open("/dev/null", O_WRONLY | O_CLOEXEC)) < 0)
        return fail_errno(error, "open /dev/null");

    /* A pipe with room for one page polls as writable exactly when it is empty. */
    if (fcntl(input->writer, F_SETFL, O_NONBLOCK) < 0 ||
        (input->kind != INPUT_FILE && input->kind != INPUT_AHEAD &&
         fcntl(input->writer, F_SETPIPE_SZ, PIPE_BUF) < 0))
        return fail_errno(error, "set up the pipe for the input");
    return true;
}

void input_watch(struct input *input, struct loop *loop)
{
    if (input->writer >= 0 && input->awaits_source)
        loop_watch(loop, &input->event, input->source, POLLIN);
    else
        loop_watch(loop, &input->event, input->writer, POLLOUT);
}

/* Never waits: another reader of the source may have been quicker. */
static void take(const struct input *input, size_t size)
{
    char page[PIPE_BUF];
    if (size && input->kind == INPUT_PIPE)
        splice(input->source, NULL, input->null, NULL, size, SPLICE_F_NONBLOCK);
    if (size && input->kind == INPUT_SOCKET)
        recv(input->source, page, MIN(size, sizeof page), MSG_DONTWAIT);
}

static ssize_t offer(struct input *input)
{
    char bytes[16 * PIPE_BUF];
    ssize_t size = -1;
    switch (input->kind) {
    case INPUT_PIPE:
        return tee(input->source, input->writer, PIPE_BUF, SPLICE_F_NONBLOCK);
    case INPUT_AHEAD:
        /* TCP and datagram sockets pay no heed to SPLICE_F_NONBLOCK. */
        errno = EAGAIN;
        if (poll(&(struct pollfd){input->source, POLLIN}, 1, 0) == 0)
            return -1;
        size = splice(input->source, NULL, input->writer, NULL, WIDE_PIPE, SPLICE_F_NONBLOCK);
        /* Pipe space is rationed for each user, so only a long stream asks for it. */
        if (input->offset < WIDE_PIPE && input->offset + size >= WIDE_PIPE)
            fcntl(input->writer, F_SETPIPE_SZ, WIDE_PIPE);
        return size;
    case INPUT_SOCKET:
        size = recv(input->source, bytes, PIPE_BUF, MSG_PEEK | MSG_DONTWAIT);
        break;
    case INPUT_DEVICE:
        size = read(input->source, bytes, PIPE_BUF);
        break;
    case INPUT_FILE:
        size = pread(input->source, bytes, sizeof bytes, input->offset);
        break;
    }
    return size > 0 ? write(input->writer, bytes, (size_t)size) : size;
}

void input_serve(struct input *input)
{
    take(input, input->offered);
    input->offered = 0;
    if (input->kind == INPUT_DEVICE && !input->awaits_source) {
        input->awaits_source = true;
        return;
    }

    ssize_t size = offer(input);
    input->awaits_source = size < 0 && input->kind != INPUT_FILE;
    if (size > 0) {
        input->offset += size;
        input->offered = (size_t)size;
    } else if (size == 0 || errno != EAGAIN) {
        /* A source that was never readable, such as a folder, may be one that nobody wanted. */
        bool is_wanted = input->offset > input->start || input->kind == INPUT_AHEAD;
        input->failure = size < 0 && is_wanted ? errno : 0;
        fd_close(&input->writer);
    }
}

/* Never backwards: the caller shares the offset, and may have read on while the command ran. */
static void advance_file(const struct input *input, off_t offset)
{
    if (offset > input->start && offset > lseek(input->source, 0, SEEK_CUR))
        lseek(input->source, offset, SEEK_SET);
}

void input_close(struct input *input)
{
    int unread = 0;
    if (input->reader >= 0 && ioctl(input->reader, FIONREAD, &unread) == 0) {
        if (input->kind == INPUT_FILE)
            advance_file(input, input->offset - unread);
        else if (input->offered > (size_t)unread)
            take(input, input->offered - (size_t)unread);
    }
    if (unread)
        input->failure = 0;
    fd_close(&input->null);
    fd_close(&input->reader);
    fd_close(&input->writer);
}
