#include "sandbox/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

enum { SINGLE_HANDLES = 7, MAX_HANDLES = SINGLE_HANDLES + MAX_SCRATCH + MAX_LISTENERS };
_Static_assert((int)MAX_HANDLES <= (int)MAX_PASSED_FDS, "all handles must fit in one message");

struct message {
    uint8_t slots[MAX_HANDLES]; /* where each descriptor that comes with it belongs */
    struct report report;
};

static int *slot(struct sandbox *handles, size_t index)
{
    int *singles[SINGLE_HANDLES] = {
        &handles->proc,          &handles->root,     &handles->user_namespace,
        &handles->net_namespace, &handles->terminal, &handles->mount_namespace,
        &handles->referrals,
    };
    if (index < SINGLE_HANDLES)
        return singles[index];
    index -= SINGLE_HANDLES;
    return index < MAX_SCRATCH ? &handles->scratch[index]
                               : &handles->listeners[index - MAX_SCRATCH];
}

struct sandbox sandbox_empty(void)
{
    struct sandbox sandbox = {.pidfd = -1, .channel = -1};
    for (size_t i = 0; i < MAX_HANDLES; i++)
        *slot(&sandbox, i) = -1;
    return sandbox;
}

void close_handles(struct sandbox *handles)
{
    for (size_t i = 0; i < MAX_HANDLES; i++)
        fd_close(slot(handles, i));
    handles->scratch_count = handles->listener_count = 0;
}

bool send_report(int channel, enum report_kind kind, int value, const struct error *error,
                 struct sandbox *handles)
{
    struct message message = {.report = {.kind = kind, .value = value}};
    if (error)
        message.report.error = *error;

    int fds[MAX_HANDLES];
    size_t count = 0;
    for (size_t i = 0; handles && i < MAX_HANDLES; i++) {
        if (*slot(handles, i) >= 0) {
            message.slots[count] = (uint8_t)i;
            fds[count++] = *slot(handles, i);
        }
    }
    size_t size = offsetof(struct message, report.error.text) + strlen(message.report.error.text);
    return send_with_fds(channel, &message, size, fds, count);
}

void exit_failed(int channel, enum report_kind kind, int value, const struct error *error)
{
    send_report(channel, kind, value, error, NULL);
    _exit(EXIT_SETUP_FAILED);
}

void sandbox_receive(struct sandbox *sandbox, struct report *report)
{
    struct message message = {0};
    int fds[MAX_HANDLES];
    size_t count;
    ssize_t got;
    /* A request that init never read is told once, as ECONNRESET, ahead of its last reports. */
    do {
        count = COUNT(fds);
        got = receive_with_fds(sandbox->channel, &message, sizeof message - 1, fds, &count, 0);
    } while (got < 0 && errno == ECONNRESET);

    *report = message.report;
    if (got == 0)
        report->kind = REPORT_GONE;
    if (got < 0) {
        report->kind = REPORT_FAILED;
        fail_errno(&report->error, "hear from the sandbox");
    }
    for (size_t i = 0; i < count; i++)
        *slot(sandbox, message.slots[i]) = fds[i];
    while (sandbox->scratch_count < MAX_SCRATCH && sandbox->scratch[sandbox->scratch_count] >= 0)
        sandbox->scratch_count++;
    while (sandbox->listener_count < MAX_LISTENERS &&
           sandbox->listeners[sandbox->listener_count] >= 0)
        sandbox->listener_count++;
}

bool send_request(int channel, enum request_kind kind, int value)
{
    struct request request = {kind, value};
    return send(channel, &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof request;
}

bool receive_request(int channel, struct request *request)
{
    return TEMP_FAILURE_RETRY(recv(channel, request, sizeof *request, 0)) == sizeof *request;
}
