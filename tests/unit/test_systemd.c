/* A manager that misbehaves. The guest's tests have the real one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "limits/cgroup2/systemd.h"

#define WELCOME "OK 0123456789abcdef0123456789abcdef\r\n"
#define SOCKET "systemd/private"

/* Answers each thing that it reads with the next of two texts, and then hangs up. */
static void play_manager(int listener, const char *greeting, const char *answer, size_t size)
{
    char request[4096];
    int client = accept(listener, NULL, NULL);
    if (read(client, request, sizeof request) > 0 && write_all(client, greeting, strlen(greeting)))
        if (read(client, request, sizeof request) > 0)
            write_all(client, answer, size);
    _exit(0);
}

static void expect_failure(const char *greeting, const char *answer, size_t size, const char *text)
{
    scoped_fd listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET};
    mkdir("systemd", 0700);
    unlink(SOCKET);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    pid_t manager = fork();
    if (manager == 0)
        play_manager(listener, greeting, answer, size);

    struct error error;
    struct bounds bounds = NO_BOUNDS;
    setenv("XDG_RUNTIME_DIR", "/proc/self/cwd", 1);
    assert_false(systemd_enter_scope(&bounds, &error));
    assert_int_equal(waitpid(manager, NULL, 0), manager);
    assert_non_null(strstr(error.text, text));
}

static void a_refusal_is_quoted(void **state)
{
    (void)state;
    const char refusal[] = "l\3\1\1\13\0\0\0\1\0\0\0\0\0\0\0\6\0\0\0Denied";
    expect_failure(WELCOME, refusal, sizeof refusal, "refused a scope: Denied");
}

static void a_reply_alone_is_no_scope(void **state)
{
    (void)state;
    const char reply[16] = "l\2\1\1";
    expect_failure(WELCOME, reply, sizeof reply, "hung up");
}

static void a_huge_message_is_not_read(void **state)
{
    (void)state;
    const char head[16] = "l\4\1\1\377\377\377\377";
    expect_failure(WELCOME, head, sizeof head, "a message of 4294967311 bytes");
}

static void a_rejected_user_is_told(void **state)
{
    (void)state;
    expect_failure("REJECTED EXTERNAL\r\n", "", 0, "does not accept uid");
}

static void a_long_path_is_not_cut(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct error error;
    struct bounds bounds = NO_BOUNDS;
    setenv("XDG_RUNTIME_DIR", arena_printf(&arena, "/%0200d", 0), 1);
    assert_false(systemd_enter_scope(&bounds, &error));
    assert_non_null(strstr(error.text, "too long"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_is_quoted),        cmocka_unit_test(a_reply_alone_is_no_scope),
        cmocka_unit_test(a_huge_message_is_not_read), cmocka_unit_test(a_rejected_user_is_told),
        cmocka_unit_test(a_long_path_is_not_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
