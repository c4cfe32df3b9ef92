#include "sandbox/channel.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

enum { SINGLE_HANDLES = 8, MAX_HANDLES = SINGLE_HANDLES + MAX_SCRATCH + MAX_LISTENERS };
_Static_assert((int)MAX_HANDLES <= (int)MAX_PASSED_FDS, "all handles must fit in one message");

struct message {
    uint8_t places[MAX_HANDLES]; /* which handle each descriptor of a REPORT_READY is */
    struct report report;
};

static int *handle(struct sandbox *handles, size_t place)
{
    int *singles[SINGLE_HANDLES] = {&handles->proc,
                                    &handles->root,
                                    &handles->user_namespace,
                                    &handles->net_namespace,
                                    &handles->mount_namespace,
                                    &handles->covers,
                                    &handles->icmp,
                                    &handles->tcp};
    if (place < SINGLE_HANDLES)
        return singles[place];
    place -= SINGLE_HANDLES;
    return place < MAX_SCRATCH ? &handles->scratch[place]
                               : &handles->listeners[place - MAX_SCRATCH];
}

struct sandbox sandbox_empty(void)
{
    struct sandbox sandbox = {.pidfd = -1, .channel = -1};
    for (size_t i = 0; i < MAX_HANDLES; i++)
        *handle(&sandbox, i) = -1;
    return sandbox;
}

void close_handles(struct sandbox *handles)
{
    for (size_t i = 0; i < MAX_HANDLES; i++)
        fd_close(handle(handles, i));
    handles->scratch_count = handles->listener_count = 0;
}

static bool send_message(int channel, const struct message *message, const int *fds, size_t count)
{
    size_t size = offsetof(struct message, report.error.text) + strlen(message->report.error.text);
    return send_with_fds(channel, message, size, fds, count);
}

bool send_ready(int channel, struct sandbox *handles)
{
    struct message message = {.report = {REPORT_READY, NO_SLOT}};
    int fds[MAX_HANDLES];
    size_t count = 0;
    for (size_t i = 0; i < MAX_HANDLES; i++) {
        if (*handle(handles, i) >= 0) {
            message.places[count] = (uint8_t)i;
            fds[count++] = *handle(handles, i);
        }
    }
    return send_message(channel, &message, fds, count);
}

bool send_report(int channel, const struct report *report)
{
    return send_message(channel, &(struct message){.report = *report}, NULL, 0);
}

bool send_descriptor(int channel, enum report_kind kind, unsigned slot, int fd)
{
    return send_message(channel, &(struct message){.report = {kind, slot}}, &fd, 1);
}

void exit_failed(int channel, unsigned slot, int mount, const struct error *error)
{
    send_report(channel, &(struct report){REPORT_FAILED, slot, mount, .error = *error});
    _exit(EXIT_SETUP_FAILED);
}

static void take_handles(struct sandbox *sandbox, const uint8_t *places, const int *fds,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *handle(sandbox, places[i]) = fds[i];
        sandbox->listener_count += places[i] >= SINGLE_HANDLES + MAX_SCRATCH;
        sandbox->scratch_count +=
            places[i] >= SINGLE_HANDLES && places[i] < SINGLE_HANDLES + MAX_SCRATCH;
    }
}

bool sandbox_receive(struct sandbox *sandbox, struct report *report)
{
    struct message message = {0};
    int fds[MAX_HANDLES];
    size_t count;
    ssize_t got;
    /* If init exited with a request unread, one ECONNRESET comes ahead of its last reports. */
    do {
        count = COUNT(fds);
        got = receive_with_fds(sandbox->channel, &message, sizeof message - 1, fds, &count,
                               MSG_DONTWAIT);
    } while (got < 0 && errno == ECONNRESET);
    if (got < 0 && errno == EAGAIN)
        return false;

    *report = message.report;
    report->fd = -1;
    if (got <= 0) {
        report->kind = got ? REPORT_FAILED : REPORT_CLOSED;
        report->slot = NO_SLOT;
        fail_errno(&report->error, "hear from the sandbox");
    } else if (report->kind == REPORT_READY) {
        take_handles(sandbox, message.places, fds, count);
    } else if (count) {
        report->fd = fds[0];
    }
    return true;
}

bool send_request(int channel, struct request request, int fd)
{
    /* Only forks come with a descriptor, and there are too few of those to fill the socket. */
    if (fd >= 0)
        return send_with_fds(channel, &request, sizeof request, &fd, 1);
    return send(channel, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof request;
}

bool receive_request(int channel, struct request *request, int *fd)
{
    size_t count = fd != NULL;
    if (fd)
        *fd = -1;
    return receive_with_fds(channel, request, sizeof *request, fd, &count, 0) == sizeof *request;
}

/* The struct is followed by its strings, each with its NUL: directory, program and arguments. */
bool send_job_setup(int gate, const struct job_setup *setup, struct arena *arena)
{
    struct buffer message = {.arena = arena};
    buffer_add(&message, setup, sizeof *setup);
    buffer_add(&message, setup->cwd, strlen(setup->cwd) + 1);
    buffer_add(&message, setup->program, strlen(setup->program) + 1);
    each (word, &setup->argv)
        buffer_add(&message, *word, strlen(*word) + 1);

    int fds[JOB_FDS];
    size_t count = 0;
    for (int fd = 0; fd < JOB_FDS; fd++)
        if (setup->fds[fd] >= 0)
            fds[count++] = setup->fds[fd];
    errno = E2BIG;
    return message.size <= sizeof *setup + MAX_JOB_WORDS &&
           send_with_fds(gate, message.bytes, message.size, fds, count);
}

bool receive_job_setup(int gate, struct job_setup *setup, struct arena *arena)
{
    char message[sizeof *setup + MAX_JOB_WORDS];
    int fds[JOB_FDS];
    size_t count = COUNT(fds), taken = 0;
    ssize_t size = receive_with_fds(gate, message, sizeof message, fds, &count, 0);
    if (size <= (ssize_t)sizeof *setup)
        return false;
    memcpy(setup, message, sizeof *setup);
    for (int fd = 0; fd < JOB_FDS; fd++)
        if (setup->fds[fd] >= 0)
            setup->fds[fd] = taken < count ? fds[taken++] : FD_NONE;

    size_t length = (size_t)size - sizeof *setup;
    const char *word = setup->cwd = arena_strndup(arena, message + sizeof *setup, length);
    setup->program = word += strlen(word) + 1;
    setup->argv = (string_list){0};
    while ((word += strlen(word) + 1) < setup->cwd + length)
        *list_push(arena, &setup->argv) = word;
    return true;
}
