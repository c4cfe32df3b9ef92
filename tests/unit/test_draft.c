#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "store/draft/changes.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

static void a_directory_is_followed_by_its_entries(void **state)
{
    (void)state;
    const char *paths[] = {"a.c", "a/b", "a\001", "a", "a/b", "\xff", "a/b/c"};
    const char *sorted[] = {"a", "a/b", "a/b/c", "a\001", "a.c", "\xff"};
    string_list names = {paths, COUNT(paths)};
    sort_names(&names);
    assert_int_equal(names.count, COUNT(sorted));
    for (size_t i = 0; i < COUNT(sorted); i++)
        assert_string_equal(names.items[i], sorted[i]);
}

/* If this fails, every stored draft has false conflicts: DRAFT_FORMAT must change too. */
static void stamps_are_part_of_the_format(void **state)
{
    (void)state;
    struct stat status = {.st_ino = 1, .st_size = 2, .st_mode = 3, .st_mtim = {4, 5}};
    status.st_ctim = (struct timespec){6, 7};
    assert_int_equal(file_stamp(&status), UINT64_C(0xef45dcc13d780ce9));
}

static void removal_copes_with_depth_and_follows_no_link(void **state)
{
    (void)state;
    assert_int_equal(mkdir("kept", 0700) | mkdir("kept/inner", 0700) | mkdir("top", 0700), 0);
    assert_int_equal(mkdir("top/lifted-0", 0700) | symlink("../kept", "top/link"), 0);
    scoped_fd dir = open("top/lifted-0", O_RDONLY);
    for (int depth = 0; depth < 200; depth++) {
        scoped_fd above = dir;
        assert_int_equal(mkdirat(above, "d", 0700), 0);
        dir = openat(above, "d", O_RDONLY);
        assert_int_equal(fchmod(above, 0), 0);
    }
    assert_true(remove_all(AT_FDCWD, "top"));
    assert_int_equal(access("top", F_OK), -1);
    assert_int_equal(access("kept/inner", F_OK), 0);
}

/* Where case does not count, `mv Name name` looks like a deletion and no addition. */
static void a_file_that_has_two_spellings_is_not_deleted(void **state)
{
    (void)state;
    struct change deletion = {"Name", {S_IFREG | 0644, .inode = 7}};
    ino_t surprise = 8;
    struct changes changes = {.list = {&deletion, 1}, .aliased = {&surprise, 1}};
    struct error error;
    assert_true(changes_select(&changes, &(string_list){0}, false, &error));
    surprise = 7;
    assert_false(changes_select(&changes, &(string_list){0}, false, &error));
    assert_non_null(strstr(error.text, "cannot delete Name"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_directory_is_followed_by_its_entries),
        cmocka_unit_test(stamps_are_part_of_the_format),
        cmocka_unit_test(removal_copes_with_depth_and_follows_no_link),
        cmocka_unit_test(a_file_that_has_two_spellings_is_not_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
