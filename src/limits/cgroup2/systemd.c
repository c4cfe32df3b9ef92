#include "limits/cgroup2/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "limits/cgroup2/dbus.h"

enum { PATIENCE_SECONDS = 5, LONGEST_MESSAGE = 1024 * 1024 };

/* How long to wait for a message before checking again whether this process has been moved. */
#define RECHECK_AFTER (5 * MILLISECOND)

struct manager {
    int socket;
    int64_t deadline;
};

/* Agents often start their tools with a cleared environment, so the variable is not required. */
static bool connect_to_manager(struct arena *arena, int socket, struct error *error)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (!runtime || *runtime != '/')
        runtime = arena_printf(arena, "/run/user/%u", geteuid());
    const char *path = arena_printf(arena, "%s/systemd/private", runtime);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail(error, "%s is too long for a socket's name", path);
    memcpy(address.sun_path, path, strlen(path));
    return connect(socket, (struct sockaddr *)&address, sizeof address) == 0 ||
           fail_errno(error, "reach the user's systemd at %s", path);
}

/* What we send is far smaller than a socket's buffer, so it goes whole or not at all. */
static bool transmit(const struct manager *manager, const struct buffer *out, struct error *error)
{
    return send(manager->socket, out->bytes, out->size, MSG_NOSIGNAL) == (ssize_t)out->size ||
           fail_errno(error, "write to the user's systemd");
}

static bool has_input_by(const struct manager *manager, int64_t moment)
{
    struct pollfd input = {.fd = manager->socket, .events = POLLIN};
    return poll(&input, 1, clock_poll_timeout(moment)) > 0;
}

static bool has_time(const struct manager *manager, struct error *error)
{
    return clock_now() < manager->deadline ||
           fail(error, "the user's systemd gave no scope within %d seconds", PATIENCE_SECONDS);
}

static bool receive(const struct manager *manager, char *bytes, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(manager->socket, bytes + done, size - done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return fail(error, "the user's systemd hung up");
        else if (errno != EAGAIN)
            return fail_errno(error, "read from the user's systemd");
        else if (!has_input_by(manager, manager->deadline) && !has_time(manager, error))
            return false;
    }
    return true;
}

/*
 * The request is sent only once the manager has answered this. Sent earlier, it could lie unread in
 * the buffer of a manager that is stuck, which would then act on it long after we gave up.
 */
static bool log_in(struct arena *arena, const struct manager *manager, struct error *error)
{
    struct buffer out = {.arena = arena};
    buffer_add(&out, "", 1);
    buffer_add_text(&out, "AUTH EXTERNAL ");
    for (const char *digit = arena_printf(arena, "%u", geteuid()); *digit; digit++)
        buffer_printf(&out, "%02x", *digit);
    buffer_add_text(&out, "\r\nBEGIN\r\n");

    char verdict[sizeof "OK"] = "", server_id[1 + 32 + 2];
    if (!transmit(manager, &out, error) || !receive(manager, verdict, sizeof verdict - 1, error))
        return false;
    if (!same(verdict, "OK"))
        return fail(error, "the user's systemd does not accept uid %u", geteuid());
    return receive(manager, server_id, sizeof server_id, error);
}

static const char *next_message(struct arena *arena, const struct manager *manager,
                                struct error *error)
{
    char head[MESSAGE_HEAD_SIZE];
    if (!receive(manager, head, sizeof head, error))
        return NULL;
    uint64_t size = message_size(head);
    if (size > LONGEST_MESSAGE) {
        fail(error, "the user's systemd sent a message of %" PRIu64 " bytes", size);
        return NULL;
    }
    char *message = memcpy(arena_alloc(arena, size), head, sizeof head);
    return receive(manager, message + sizeof head, size - sizeof head, error) ? message : NULL;
}

static bool is_in(const char *unit)
{
    char text[2 * PATH_MAX];
    return read_setting(AT_FDCWD, "/proc/self/cgroup", text, sizeof text) && strstr(text, unit);
}

/*
 * systemd replies before it has moved the process, so only /proc/self/cgroup can tell. Its signal
 * at the job's end reveals a failure early, but is not promised to a client that has not
 * subscribed.
 */
static bool await_move(const struct manager *manager, const char *unit, struct error *error)
{
    while (!is_in(unit)) {
        if (!has_time(manager, error))
            return false;
        if (!has_input_by(manager, clock_now() + RECHECK_AFTER))
            continue;
        scoped_arena arena = {0};
        const char *message = next_message(&arena, manager, error);
        if (!message)
            return false;
        const char *refusal = message_refusal(&arena, message);
        if (refusal)
            return fail(error, "the user's systemd refused a scope: %s", refusal);
        if (message_ends_job(message, unit) && !is_in(unit))
            return fail(error, "the user's systemd could not start %s", unit);
    }
    return true;
}

bool systemd_enter_scope(const struct bounds *bounds, struct error *error)
{
    scoped_arena arena = {0};
    scoped_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail_errno(error, "make a socket");

    int64_t now = clock_now();
    struct manager manager = {.socket = fd, .deadline = now + PATIENCE_SECONDS * SECOND};
    const char *unit = arena_printf(&arena, "hutch-%d-%" PRIx64 ".scope", getpid(), now);
    struct buffer request = message_start_scope(&arena, unit, bounds);
    return connect_to_manager(&arena, fd, error) && log_in(&arena, &manager, error) &&
           transmit(&manager, &request, error) && await_move(&manager, unit, error);
}
