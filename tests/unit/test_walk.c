#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/files.h"
#include "base/path.h"
#include "base/table.h"
#include "base/walk.h"

#include <cmocka.h>

static int make_tree(void **state)
{
    (void)state;
    return !make_directories(AT_FDCWD, "a/b", 0700) || mknod("a/file", S_IFREG | 0600, 0) < 0 ||
           symlink("a/b", "deep") < 0 || symlink("deep/../file", "chain") < 0 ||
           symlink("loop", "loop") < 0 || symlink("/a/gone/x", "absolute") < 0;
}

static void a_walk_tells_what_it_passed(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    const char *here = real_path(&arena, ".");
    struct walk walk = walk_path(&arena, here, ".//chain");
    assert_string_equal(path_below(walk.path, here), "a/file");
    assert_int_equal(walk.type, S_IFREG);
    assert_int_equal(walk.links.count, 2);
    assert_string_equal(path_below(walk.links.items[1], here), "deep");
    assert_int_equal(walk.left.count, 1);
    assert_string_equal(path_below(walk.left.items[0], here), "a/b");

    assert_int_equal(walk_path(&arena, here, "loop").error, ELOOP);
    assert_int_equal(walk_path(&arena, here, "chain/..").error, ENOTDIR);
}

static void a_walk_stays_in_its_root(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    scoped_fd root = open(".", O_PATH | O_CLOEXEC);
    struct walk walk = walk_in_root(&arena, root, "/../../absolute", true);
    assert_int_equal(walk.error, ENOENT);
    assert_string_equal(walk.path, "/a/gone/x");
    assert_string_equal(walk.reached, "/a");
    assert_string_equal(walk.rest, "gone/x");
    assert_int_equal(walk_in_root(&arena, root, "/absolute", false).type, S_IFLNK);
}

static void a_table_finds_the_deepest_path_above(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    struct table table = {0};
    assert_null(table_get_above(&table, "/a"));
    for (int i = 0; i < 1000; i++)
        assert_true(table_add(&arena, &table, arena_printf(&arena, "/a/%d", i)));
    assert_false(table_add(&arena, &table, "/a/7"));
    assert_string_equal(table_get_above(&table, "/a/99/9"), "/a/99");
    assert_null(table_get_above(&table, "/a/9999"));
    table_put(&arena, &table, "/", "root");
    assert_string_equal(table_get_above(&table, "/a/9999"), "root");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_tells_what_it_passed),
        cmocka_unit_test(a_walk_stays_in_its_root),
        cmocka_unit_test(a_table_finds_the_deepest_path_above),
    };
    return cmocka_run_group_tests(tests, make_tree, NULL);
}
