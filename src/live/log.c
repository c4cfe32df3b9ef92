#include "live/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/minmax.h"

int log_open(struct log *log, struct arena *arena, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "make a pipe for the output"), -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *log = (struct log){ends[0], .ring = arena_alloc(arena, LOG_SIZE)};
    return ends[1];
}

/* A pipe holds no more than the ring, so two reads empty it unless the job is still writing. */
void log_read(struct log *log)
{
    for (int i = 0; i < 2 && log->source >= 0; i++) {
        size_t at = log->total % LOG_SIZE;
        ssize_t got = read(log->source, log->ring + at, LOG_SIZE - at);
        if (got > 0)
            log->total += (size_t)got;
        else if (got == 0 || errno != EAGAIN)
            fd_close(&log->source);
    }
}

uint64_t log_start(const struct log *log)
{
    return log->total > LOG_SIZE ? log->total - LOG_SIZE : 0;
}

const char *log_at(const struct log *log, uint64_t offset, size_t *size)
{
    enum { PIECE = 32 * 1024 };
    *size = MIN(MIN(log->total - offset, LOG_SIZE - offset % LOG_SIZE), PIECE);
    return log->ring + offset % LOG_SIZE;
}
