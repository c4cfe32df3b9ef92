#include "control/control.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/places.h"

static const char own_namespace[] = "/proc/self/ns/user";

bool control_check_name(const char *name, struct error *error)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789_-.";
    size_t size = strlen(name);
    return (size && size <= MAX_LIVE_NAME && strspn(name, allowed) == size &&
            !strchr("-.", *name)) ||
           fail(error,
                "'%s' cannot name a sandbox; use up to %d letters, digits, '_', '-' and '.', and "
                "start with neither of the last two",
                name, MAX_LIVE_NAME);
}

const char *control_folder(struct arena *arena, char *const *env)
{
    return path_join(arena, place_state(arena, env), "live");
}

/* Machines that share a home each have their own names, since a socket works on one alone. */
static const char *machine_mark(struct arena *arena)
{
    char boot[64];
    read_setting(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    return arena_printf(arena, "%.6s", boot);
}

static struct live_address address_in(struct arena *arena, const char *folder,
                                      const char *workspace, const char *name)
{
    return (struct live_address){name, workspace, folder,
                                 arena_printf(arena, "%s%016" PRIx64 "-%s", machine_mark(arena),
                                              digest_text(0, workspace), name)};
}

struct live_address control_address(struct arena *arena, char *const *env, const char *workspace,
                                    const char *name)
{
    return address_in(arena, control_folder(arena, env), workspace, name);
}

/* An address has room for 107 bytes, so a longer path goes by way of the folder's descriptor. */
static struct sockaddr_un socket_address(const struct live_address *address, int *folder)
{
    struct sockaddr_un to = {AF_UNIX};
    if (snprintf(to.sun_path, sizeof to.sun_path, "%s/%s", address->folder, address->file) >=
        (int)sizeof to.sun_path) {
        *folder = open(address->folder, O_PATH | O_CLOEXEC);
        snprintf(to.sun_path, sizeof to.sun_path, "/proc/self/fd/%d/%s", *folder, address->file);
    }
    return to;
}

static struct ucred peer_of(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static bool is_ours(int socket)
{
    return peer_of(socket).uid == geteuid();
}

int control_connect(const struct live_address *address)
{
    scoped_fd folder = -1;
    struct sockaddr_un to = socket_address(address, &folder);
    scoped_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&to, sizeof to) < 0)
        return -1;
    errno = EPERM;
    return is_ours(fd) ? fd_take(&fd) : -1;
}

static bool is_absent(int code)
{
    return code == ENOENT || code == ECONNREFUSED || code == ENOTDIR;
}

/* A supervisor that was killed leaves its socket, which the next one of that name replaces. */
int control_listen(const struct live_address *address, struct error *error)
{
    struct stat status;
    scoped_fd lock = make_directories(AT_FDCWD, address->folder, 0700)
                         ? open(address->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                         : -1;
    if (lock < 0 || fstat(lock, &status) < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(error, "use %s", address->folder), -1;
    if (status.st_uid != geteuid() || status.st_mode & 077)
        return fail(error, "%s must be yours, with mode 700", address->folder), -1;

    scoped_fd other = control_connect(address);
    if (other >= 0 || !is_absent(errno)) {
        fail(error, "%s is running already; use hutch exec %s, or hutch stop %s", address->name,
             address->name, address->name);
        error->code = EADDRINUSE;
        return -1;
    }
    unlinkat(lock, address->file, 0);

    scoped_fd folder = -1;
    struct sockaddr_un at = socket_address(address, &folder);
    scoped_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&at, sizeof at) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "listen in %s", address->folder), -1;
    return fd_take(&fd);
}

void control_unlink(const struct live_address *address)
{
    scoped_fd folder = open(address->folder, O_PATH | O_CLOEXEC);
    unlinkat(folder, address->file, 0);
}

void control_remove_stale(const struct live_address *address)
{
    scoped_arena arena = {0};
    scoped_fd lock = open(address->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!starts_with(address->file, machine_mark(&arena)) || flock(lock, LOCK_EX | LOCK_NB) < 0)
        return;
    scoped_fd other = control_connect(address);
    if (other < 0 && errno == ECONNREFUSED)
        unlinkat(lock, address->file, 0);
}

void control_wake(int socket)
{
    pid_t pid = peer_of(socket).pid;
    if (pid > 0)
        kill(pid, SIGCONT);
}

bool control_admit(int socket, struct message *first, struct error *error)
{
    struct stat own, shown;
    scoped_fd proof = first->fd_count ? first->fds[--first->fd_count] : -1;
    if (!is_ours(socket))
        return fail(error, "the sandbox is another user's");
    return (stat(own_namespace, &own) == 0 && fstat(proof, &shown) == 0 &&
            own.st_dev == shown.st_dev && own.st_ino == shown.st_ino) ||
           fail(error, "a live sandbox takes no orders from inside another sandbox or container");
}

int control_find(struct live_address *address, struct arena *arena, char *const *env,
                 const char *workspace, const char *name, struct error *error)
{
    if (!control_check_name(name, error))
        return -1;
    const char *start = real_path(arena, workspace ?: ".");
    /* A sandbox outlasts a workspace that is removed or renamed, and must still be stopped. */
    if (!start && workspace && errno == ENOENT &&
        (start = real_path(arena, *workspace == '/' ? "/" : ".")))
        start = path_clean(arena, path_join(arena, start, workspace));
    if (!start)
        return fail_errno(error, "find %s", workspace ?: "the current directory"), -1;
    return control_search(address, arena, control_folder(arena, env), start, workspace, name,
                          error);
}

int control_search(struct live_address *address, struct arena *arena, const char *folder,
                   const char *start, bool is_exact, const char *name, struct error *error)
{
    for (const char *at = start;; at = path_parent(arena, at)) {
        *address = address_in(arena, folder, at, name);
        int fd = control_connect(address);
        if (fd >= 0)
            return fd;
        if (!is_absent(errno))
            return fail_errno(error, "reach %s", name), -1;
        if (is_exact || same(at, "/"))
            break;
    }
    fail(error, "no sandbox named %s is running for %s; use hutch start %s, or see hutch ps --all",
         name, start, name);
    error->code = ENOENT;
    return -1;
}

bool control_open(int socket, const struct live_address *address, struct message message,
                  struct error *error)
{
    scoped_fd proof = control_proof();
    return control_open_with(socket, address, message, proof, error);
}

int control_proof(void)
{
    return open(own_namespace, O_RDONLY | O_CLOEXEC);
}

bool control_open_with(int socket, const struct live_address *address, struct message message,
                       int proof, struct error *error)
{
    /* The caller's list of words may be sent again, so it must not grow. */
    message.words.capacity = message.words.count;
    message_add_number(&message, "version", CONTROL_VERSION);
    message_add(&message, "workspace", address->workspace);
    message_add_fd(&message, proof);
    return (proof >= 0 && message_send(socket, &message)) ||
           fail_errno(error, "reach %s", address->name);
}

bool control_await(int socket, struct message *reply, int64_t moment, struct error *error)
{
    struct pollfd event = {socket, POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&event, 1, clock_poll_timeout(moment))) == 0)
        return fail(error, "the sandbox's supervisor does not answer");
    /* A peer that hangs up on an unread message resets the socket, ahead of its own last word. */
    if (!message_receive(socket, reply) &&
        (errno != ECONNRESET || !message_receive(socket, reply))) {
        if (errno != EPIPE && errno != ECONNRESET)
            return fail_errno(error, "hear from the sandbox's supervisor");
        fail(error, "the sandbox has ended");
        error->code = EPIPE;
        return false;
    }
    return !message_is(reply, "refused") || fail(error, "%s", message_get(reply, "why") ?: "");
}

bool control_ask_status(int socket, const struct live_address *address, struct message *reply,
                        struct error *error)
{
    return control_open(socket, address, message_new(reply->arena, "status"), error) &&
           control_await(socket, reply, clock_now() + 5 * SECOND, error);
}
