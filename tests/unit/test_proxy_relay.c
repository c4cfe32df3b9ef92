/* The relay's time limits, shortened, with this test as its broker; and the relay's confinement. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "proxy/confine.h"
#include "proxy/relay.h"

#include <cmocka.h>

#define SOON (100 * MILLISECOND)
#define LATE (600 * SECOND)
#define CONNECT "CONNECT a.test:443 HTTP/1.1\r\n\r\n"

enum { REACH, PROXY, LISTENERS };

struct rig {
    pid_t relay;
    int broker;
};

static const struct sockaddr_un addresses[LISTENERS] = {{AF_UNIX, "reach"}, {AF_UNIX, "proxy"}};

static struct rig start(struct timeouts timeouts)
{
    int ends[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), errno);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct relay_sockets sockets = {ends[1], -1, .reach_count = 1, .listener_count = LISTENERS};
    for (int i = 0; i < LISTENERS; i++) {
        int fd = sockets.listeners[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        unlink(addresses[i].sun_path);
        assert_return_code(bind(fd, (const void *)&addresses[i], sizeof *addresses), errno);
        assert_return_code(listen(fd, 8), errno);
    }

    pid_t pid = fork();
    if (pid == 0) {
        struct error error;
        close(ends[0]);
        signal(SIGPIPE, SIG_IGN);
        relay_run(relay_create(&timeouts, &error), &sockets);
        _exit(0);
    }
    for (int i = 0; i < LISTENERS; i++)
        close(sockets.listeners[i]);
    close(ends[1]);
    return (struct rig){pid, ends[0]};
}

static void stop(struct rig *rig)
{
    int status;
    close(rig->broker);
    assert_int_equal(waitpid(rig->relay, &status, 0), rig->relay);
    assert_int_equal(status, 0);
}

static int call(int listener, const char *text)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_return_code(connect(fd, (const void *)&addresses[listener], sizeof *addresses), errno);
    assert_true(write_all(fd, text, strlen(text)));
    return fd;
}

static uint32_t next_request(const struct rig *rig)
{
    struct dial_request request;
    assert_true(read(rig->broker, &request, sizeof request) > 0);
    return request.id;
}

/* Returns the server's end. */
static int grant(const struct rig *rig, uint32_t id)
{
    int ends[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), errno);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    struct dial_reply reply = {.id = id, .kind = REPLY_REACHED};
    assert_true(send_with_fds(rig->broker, &reply, sizeof reply, &ends[1], 1));
    close(ends[1]);
    return ends[0];
}

static void assert_ends_with_reply(int fd, const char *start)
{
    scoped_arena arena = {0};
    const char *all = read_all(&arena, fd, 4096, NULL);
    assert_non_null(all);
    assert_true(*start ? starts_with(all, start) : !*all);
}

static void a_request_that_never_ends_is_cut_off(void **state)
{
    (void)state;
    struct rig rig = start((struct timeouts){SOON, LATE, LATE, SOON});
    scoped_fd client = call(PROXY, "CONNECT a.te");
    assert_ends_with_reply(client, "HTTP/1.1 408 ");
    struct pollfd closed = {.fd = client};
    assert_int_equal(poll(&closed, 1, -1), 1);
    stop(&rig);
}

static void a_late_reply_goes_to_no_other_client(void **state)
{
    (void)state;
    struct rig rig = start((struct timeouts){LATE, 5 * SOON, LATE, LATE});
    int first = call(REACH, "");
    uint32_t stale = next_request(&rig);
    assert_ends_with_reply(first, "");
    close(first);

    scoped_fd second = call(PROXY, CONNECT);
    assert_int_equal(next_request(&rig) % MAX_CONNECTIONS, stale % MAX_CONNECTIONS);
    scoped_fd server = grant(&rig, stale);
    assert_ends_with_reply(server, "");
    assert_ends_with_reply(second, "HTTP/1.1 504 ");
    stop(&rig);
}

static void an_idle_tunnel_ends_but_a_forwarded_port_stays(void **state)
{
    (void)state;
    struct rig rig = start((struct timeouts){LATE, LATE, SOON, LATE});
    scoped_fd forwarded = call(REACH, "");
    scoped_fd database = grant(&rig, next_request(&rig));
    scoped_fd tunnel = call(PROXY, CONNECT);
    scoped_fd server = grant(&rig, next_request(&rig));
    assert_ends_with_reply(tunnel, "HTTP/1.1 200 ");

    char byte;
    assert_int_equal(send(forwarded, "x", 1, MSG_NOSIGNAL), 1);
    assert_int_equal(read(database, &byte, 1), 1);
    stop(&rig);
}

enum { CALLS = 6 };

/* The errors of calls that are harmless anywhere, by a child that is confined or is not. */
static void try_calls(bool confined, int errors[CALLS])
{
    int ends[2];
    assert_return_code(pipe(ends), errno);
    if (fork() == 0) {
        struct error error;
        if (confined && (unshare(CLONE_NEWUSER) < 0 || !relay_confine(&error)))
            _exit(1);
        errors[0] = syscall(SYS_openat, AT_FDCWD, ".", O_RDONLY) < 0 ? errno : 0;
        errors[1] = syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0) < 0 ? errno : 0;
        errors[2] = syscall(SYS_connect, -1, NULL, 0) < 0 ? errno : 0;
        errors[3] = syscall(SYS_sendto, -1, NULL, 0, 0, NULL, 0) < 0 ? errno : 0;
        errors[4] = setsockopt(-1, SOL_SOCKET, SO_BINDTODEVICE, "", 1) < 0 ? errno : 0;
        errors[5] = setsockopt(-1, SOL_SOCKET, SO_LINGER, "", 1) < 0 ? errno : 0;
        syscall(SYS_exit_group, !write_all(ends[1], errors, CALLS * sizeof *errors));
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], errors, CALLS * sizeof *errors), CALLS * sizeof *errors);
    close(ends[0]);
    wait(NULL);
}

static void confinement_leaves_no_files_and_no_sockets(void **state)
{
    (void)state;
    int errors[CALLS];
    try_calls(false, errors);
    assert_memory_equal(errors, ((int[]){0, 0, EBADF, EBADF, EBADF, EBADF}), sizeof errors);
    try_calls(true, errors);
    assert_memory_equal(errors, ((int[]){ENOSYS, ENOSYS, ENOSYS, ENOSYS, ENOSYS, EBADF}),
                        sizeof errors);
}

int main(void)
{
    /* A limit that does not hold shows as a wait without end. */
    alarm(60);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_that_never_ends_is_cut_off),
        cmocka_unit_test(a_late_reply_goes_to_no_other_client),
        cmocka_unit_test(an_idle_tunnel_ends_but_a_forwarded_port_stays),
        cmocka_unit_test(confinement_leaves_no_files_and_no_sockets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
