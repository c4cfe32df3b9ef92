#include "sandbox/channel.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

enum { SINGLE_HANDLES = 8, MAX_HANDLES = SINGLE_HANDLES + MAX_SCRATCH + MAX_LISTENERS };
_Static_assert((int)MAX_HANDLES <= (int)MAX_PASSED_FDS, "all handles must fit in one message");

struct packet {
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

static bool send_packet(int channel, const struct packet *packet, const int *fds, size_t count)
{
    size_t size = offsetof(struct packet, report.error.text) + strlen(packet->report.error.text);
    return send_with_fds(channel, packet, size, fds, count);
}

bool send_ready(int channel, struct sandbox *handles)
{
    struct packet packet = {.report = {REPORT_READY, NO_SLOT}};
    int fds[MAX_HANDLES];
    size_t count = 0;
    for (size_t i = 0; i < MAX_HANDLES; i++) {
        if (*handle(handles, i) >= 0) {
            packet.places[count] = (uint8_t)i;
            fds[count++] = *handle(handles, i);
        }
    }
    return send_packet(channel, &packet, fds, count);
}

bool send_report(int channel, const struct report *report)
{
    return send_packet(channel, &(struct packet){.report = *report}, NULL, 0);
}

bool send_descriptor(int channel, enum report_kind kind, unsigned slot, int fd)
{
    return send_packet(channel, &(struct packet){.report = {kind, slot}}, &fd, 1);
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
    struct packet packet = {0};
    int fds[MAX_HANDLES];
    size_t count;
    ssize_t got;
    /* If init exited with a request unread, one ECONNRESET comes ahead of its last reports. */
    do {
        count = COUNT(fds);
        got = receive_with_fds(sandbox->channel, &packet, sizeof packet - 1, fds, &count,
                               MSG_DONTWAIT);
    } while (got < 0 && errno == ECONNRESET);
    if (got < 0 && errno == EAGAIN)
        return false;

    *report = packet.report;
    report->fd = -1;
    if (got <= 0) {
        report->kind = got ? REPORT_FAILED : REPORT_CLOSED;
        report->slot = NO_SLOT;
        fail_errno(&report->error, "hear from the sandbox");
    } else if (report->kind == REPORT_READY) {
        take_handles(sandbox, packet.places, fds, count);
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

/* A letter for each of the job's descriptors: none, the terminal, or the message's next one. */
struct message job_setup_pack(const struct job_setup *setup, struct arena *arena)
{
    struct message message = message_new(arena, "job");
    char letters[JOB_FDS + 1] = "";
    for (int fd = 0; fd < JOB_FDS; fd++) {
        letters[fd] = (char)(setup->fds[fd] >= 0 ? 'd' : setup->fds[fd] == FD_TERMINAL ? 't' : 'n');
        message_add_fd(&message, setup->fds[fd]);
    }
    message_add(&message, "fds", letters);
    message_add(&message, "cwd", setup->cwd);
    message_add(&message, "program", setup->program);
    message_add_list(&message, "arg", &setup->argv);
    message_add_list(&message, "env", &setup->env);
    message_add_number(&message, "open-files", setup->inherited.open_files);
    message_add_number(&message, "umask", setup->inherited.mask);
    if (setup->terminal.wanted) {
        message_add_number(&message, "background", setup->terminal.in_background);
        struct buffer terminal = {.arena = arena};
        buffer_add(&terminal, &setup->terminal.window, sizeof setup->terminal.window);
        buffer_add(&terminal, &setup->terminal.modes, sizeof setup->terminal.modes);
        message.bytes = terminal.bytes;
        message.size = terminal.size;
    }
    return message;
}

bool job_setup_unpack(const struct message *message, struct job_setup *setup)
{
    *setup = (struct job_setup){message_get(message, "cwd"), message_get(message, "program"),
                                message_list(message, "arg"), message_list(message, "env")};
    setup->inherited = (struct inherited){message_number(message, "open-files"),
                                          message_number(message, "umask") & ACCESSPERMS};
    struct pty_setup *terminal = &setup->terminal;
    terminal->in_background = message_number(message, "background");
    if ((terminal->wanted = message->size == sizeof terminal->window + sizeof terminal->modes)) {
        memcpy(&terminal->window, message->bytes, sizeof terminal->window);
        memcpy(&terminal->modes, message->bytes + sizeof terminal->window, sizeof terminal->modes);
    }

    const char *letters = message_get(message, "fds") ?: "";
    size_t taken = 0;
    for (int fd = 0; fd < JOB_FDS; fd++) {
        if (letters[fd] == 'd' && taken < message->fd_count)
            setup->fds[fd] = message->fds[taken++];
        else if (letters[fd] == 'n' || (letters[fd] == 't' && terminal->wanted))
            setup->fds[fd] = letters[fd] == 'n' ? FD_NONE : FD_TERMINAL;
        else
            return false;
    }
    return taken == message->fd_count;
}
