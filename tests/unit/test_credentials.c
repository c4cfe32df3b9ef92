#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/data.h"
#include "base/text.h"
#include "plan/credentials.h"
#include "planner/toolchains/toolchains.h"

/* Last, because it defines a macro named `fail`. */
#include <cmocka.h>

static void places_are_matched_name_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        bool is, exposes;
    } cases[] = {
        {"/home/me/.ssh", true, true},
        {"/mnt/backup/.ssh/id_rsa", true, true},
        {"/home/me/.sshd", false, false},
        {"/home/me/.config/gh/hosts.yml", true, true},
        {"/home/me/.config/ghc", false, false},
        {"/home/me/.config", false, true},
        {"/home/me/.cargo", false, true},
        {"/home/me/.cargo/bin", false, false},
        {"/home/me/work/.docker", false, false},
        {"/home/other/.local/share", false, true},
        {"/home/other", false, true},
        {"/root/.npmrc", true, true},
        {"/run/user/1000/bus", true, true},
        {"/run/user/1000", false, true},
        {"/run/user/1000/build", false, false},
        {"/keys/ring", true, true},
        {"/home/me/project", false, false},
        {"/home/me", false, true},
        {"/etc", false, true},
        {"/", false, true},
    };
    char *const env[] = {"GNUPGHOME=/keys/", "DOCKER_CONFIG=/home/me", NULL};
    const struct caller caller = {.home = "/home/me", .env = env};
    scoped_arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        if (is_credential(&arena, &caller, cases[i].path) != cases[i].is ||
            exposes_credential(&arena, &caller, cases[i].path) != cases[i].exposes)
            fail_msg("%s", cases[i].path);
}

/* The reader passes over a key that it does not know, so a misspelt `hide` must be caught here. */
static void every_word_of_the_toolchain_list_is_read(void **state)
{
    (void)state;
    scoped_arena arena = {0};
    size_t written = 0, read = 0;
    row_list rows = data_rows(&arena, "toolchains.list");
    each (row, &rows)
        written += row->count - 1;

    string_list keys = text_split(
        &arena,
        "toolchain root for marker under show hide replace excerpt cache above export env set "
        "layout store",
        " ");
    struct search search = {.arena = &arena};
    read_toolchains(&search);
    each (toolchain, &search.toolchains) {
        each (key, &keys)
            read += words_of(&search, toolchain, *key).count;
        string_list roots = words_of(&search, toolchain, "root");
        if (word_of(&search, toolchain, "cache"))
            assert_true(roots.count && starts_with(roots.items[roots.count - 1], "~/"));
    }
    assert_int_equal(read, written);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_are_matched_name_by_name),
        cmocka_unit_test(every_word_of_the_toolchain_list_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
