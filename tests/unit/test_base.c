#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/minmax.h"
#include "base/path.h"
#include "base/text.h"

#include <cmocka.h>

static void an_error_gathers_context(void **state)
{
    (void)state;
    struct error error;
    errno = ENOENT;
    assert_false(fail_errno(&error, "open %s", "x"));
    fail_within(&error, "--ro");
    fail_hint(&error, "create it");
    assert_string_equal(error.text, "--ro: cannot open x: No such file or directory; create it");
    assert_int_equal(error.code, ENOENT);

    fail_errno(&error, "open %5000s", "x");
    assert_true(ends_with(error.text, "...: No such file or directory"));
}

static void paths_are_cleaned_and_compared_by_name(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    assert_string_equal(path_clean(&arena, "//a/./b/../c//"), "/a/c");
    assert_string_equal(path_clean(&arena, "/../.."), "/");
    assert_string_equal(path_clean(&arena, "/..a/.b"), "/..a/.b");
    assert_string_equal(path_below("/a/b/c", "/a"), "b/c");
    assert_string_equal(path_below("/a", "/"), "a");
    assert_string_equal(path_below("/a", "/a"), "");
    assert_null(path_below("/ab", "/a"));
    assert_string_equal(path_parent(&arena, "/a"), "/");
    assert_int_equal(path_depth("/"), 0);
    assert_int_equal(path_depth("/a/b"), 2);
}

static void only_real_utf8_counts(void **state)
{
    (void)state;
    const char *invalid[] = {"\x80",         "\xc0\xaf",         "\xe0\x80\xaf",
                             "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"};
    for (size_t i = 0; i < COUNT(invalid); i++)
        assert_int_equal(utf8_length(invalid[i], strlen(invalid[i])), 0);
    assert_int_equal(utf8_length("\xf4\x8f\xbf\xbf", 4), 4);

    scoped_arena arena = {0};
    struct buffer repaired = {.arena = &arena};
    buffer_add_utf8(&repaired, "\xff€\xe2", 5);
    assert_string_equal(repaired.bytes, "\uFFFD€\uFFFD");
}

static void text_is_made_safe(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    assert_string_equal(text_escape(&arena, "é\x1b\xc2\x9b\n"), "é\\x1b\\xc2\\x9b\\x0a");
    assert_string_equal(text_quote(&arena, "a/b.c"), "a/b.c");
    assert_string_equal(text_quote(&arena, ""), "''");
    assert_string_equal(text_quote(&arena, "$(x) ~"), "'$(x) ~'");
    assert_string_equal(text_quote(&arena, "it's\\"), "$'it\\x27s\\x5c'");
}

static void numbers_do_not_wrap(void **state)
{
    (void)state;
    uint64_t number;
    assert_true(text_to_number("18446744073709551615", UINT64_MAX, &number));
    assert_false(text_to_number("18446744073709551616", UINT64_MAX, &number));
    assert_false(text_to_number("", 9, &number));
    assert_false(text_to_number("+1", 9, &number));
    assert_int_equal(text_field("oom_kill 3\noom 7\n", "oom"), 7);
}

static void no_link_is_followed(void **state)
{
    (void)state;
    assert_true(make_directories(AT_FDCWD, "real/deep", 0700));
    assert_int_equal(symlink("real", "link"), 0);
    scoped_fd real = open_direct(AT_FDCWD, "real/deep", O_PATH, 0);
    assert_true(real >= 0);
    assert_int_equal(open_direct(AT_FDCWD, "link/deep", O_PATH, 0), -1);
    assert_int_equal(errno, ELOOP);
    assert_int_equal(open_beneath(real, "..", O_PATH, 0), -1);
}

static void a_file_over_its_limit_is_refused_not_cut(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    scoped_fd file = creat("five", 0600);
    assert_true(write_all(file, "12345", 5));
    assert_string_equal(read_file(&arena, AT_FDCWD, "five", 5, NULL), "12345");
    assert_null(read_file(&arena, AT_FDCWD, "five", 4, NULL));
    assert_int_equal(errno, EFBIG);
}

static void min_and_max_evaluate_each_argument_once(void **state)
{
    (void)state;
    int up = 1, down = 9;
    assert_int_equal(MIN(up++, down--), 1);
    assert_int_equal(MAX(up++, MAX(down--, 0)), 8);
    assert_int_equal(up, 3);
    assert_int_equal(down, 7);
    assert_int_equal(MAX(1, INT64_C(1) << 40), INT64_C(1) << 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_gathers_context),
        cmocka_unit_test(paths_are_cleaned_and_compared_by_name),
        cmocka_unit_test(only_real_utf8_counts),
        cmocka_unit_test(text_is_made_safe),
        cmocka_unit_test(numbers_do_not_wrap),
        cmocka_unit_test(no_link_is_followed),
        cmocka_unit_test(a_file_over_its_limit_is_refused_not_cut),
        cmocka_unit_test(min_and_max_evaluate_each_argument_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
