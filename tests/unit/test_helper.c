#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/helper.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

struct view {
    int given, withheld;
    bool has_given, has_withheld, has_path;
};

static bool look_around(void *data, struct error *error)
{
    struct view *view = data;
    view->has_given = fcntl(view->given, F_GETFD) >= 0;
    view->has_withheld = fcntl(view->withheld, F_GETFD) >= 0;
    view->has_path = getenv("PATH") != NULL;
    errno = EXDEV;
    return fail_errno(error, "go on");
}

static bool wait_for_ever(void *data, struct error *error)
{
    (void)error;
    if (data)
        write_all(*(int *)data, "", 1);
    return poll(NULL, 0, 20 * 1000) == 0;
}

static void a_function_has_only_what_it_was_given_and_returns_its_error(void **state)
{
    (void)state;
    struct view view = {open("/dev/null", O_RDONLY), open("/dev/null", O_RDONLY)};
    struct helper_task task = {"the look", look_around, &view, sizeof view, .fds = &view.given, 1};
    struct error error;
    look_around(&view, &(struct error){0});
    assert_true(view.has_given && view.has_withheld && view.has_path);

    assert_false(helper_run(&task, &error));
    assert_int_equal(error.code, EXDEV);
    assert_non_null(strstr(error.text, "cannot go on"));
    assert_true(view.has_given && !view.has_withheld && !view.has_path);
}

static void a_deadline_ends_a_helper_that_nobody_waits_for(void **state)
{
    (void)state;
    struct helper helper;
    struct error error;
    struct helper_task task = {"the wait", wait_for_ever, .deadline = clock_now() + MILLISECOND};
    assert_true(helper_start(&helper, &task, &error));
    assert_int_equal(poll(&(struct pollfd){helper.fd, POLLIN}, 1, 10 * 1000), 1);
    assert_true(helper_has_ended(&helper));
    assert_false(helper_wait(&helper, &error));
    assert_string_equal(error.text, "the wait took too long");
}

static void a_helper_dies_with_its_parent(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t parent = fork();
    if (parent == 0) {
        struct helper_task task = {"the wait", wait_for_ever, &ends[1], .fds = &ends[1], 1};
        _exit(helper_run(&task, &(struct error){0}));
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    assert_int_equal(poll(&(struct pollfd){ends[0]}, 1, 0), 0);
    kill(parent, SIGKILL);
    waitpid(parent, NULL, 0);
    assert_int_equal(poll(&(struct pollfd){ends[0]}, 1, 10 * 1000), 1);
}

/* The program is this test, which `main` turns into an echo of its environment. */
static void a_program_gets_its_descriptors_in_order(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    char *argv[] = {"test", "echo", NULL}, *env[] = {"ONLY=this", NULL}, heard[32] = "";
    struct helper_task task = {"the echo", .argv = argv, env, .fds = (int[]){-1, -1, -1, ends[1]},
                               4};
    struct helper helper;
    struct error error;
    assert_true(helper_start(&helper, &task, &error));
    assert_false(helper_wait(&helper, &error));
    assert_int_equal(WEXITSTATUS(helper.status), 7);
    assert_true(read(ends[0], heard, sizeof heard - 1) > 0);
    assert_string_equal(heard, "ONLY=this");
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1)
        _exit(write_all(3, *environ, strlen(*environ)) && fcntl(4, F_GETFD) < 0 ? 7 : 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_has_only_what_it_was_given_and_returns_its_error),
        cmocka_unit_test(a_deadline_ends_a_helper_that_nobody_waits_for),
        cmocka_unit_test(a_helper_dies_with_its_parent),
        cmocka_unit_test(a_program_gets_its_descriptors_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
